package config

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
)

const saverVariable = "CONFIG_TEST_SAVER"

func TestMain(m *testing.M) {
	if os.Getenv(saverVariable) == "" {
		os.Exit(m.Run())
	}
	file, name := os.Args[1], os.Args[2]
	count, _ := strconv.Atoi(os.Args[3])
	e := Editor{File: file, Dirs: dirs.Dirs{State: os.Getenv(saverVariable)}}
	for i := range count {
		added, _ := policy.ParseAllowRule(fmt.Sprintf("%s-%d.test", name, i))
		if _, err := e.Allow(added, ""); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(added)
	}
}

// saver is a process, with a state folder of its own, that saves count rules, and prints each once it is saved.
func (f *fixture) saver(file, name string, count int) *exec.Cmd {
	command := exec.CommandContext(f.t.Context(), os.Args[0], file, name, strconv.Itoa(count))
	command.Env = append(os.Environ(), saverVariable+"="+filepath.Join(f.root, name), "GORACE=atexit_sleep_ms=0")
	command.Stderr = os.Stderr
	return command
}

func TestFiftyProcessesLoseNoRule(t *testing.T) {
	f := newFixture(t)
	var savers []*exec.Cmd
	for i := range 50 {
		savers = append(savers, f.saver(f.user, fmt.Sprint("p", i), 1))
		f.must(savers[i].Start())
	}
	for _, saver := range savers {
		f.must(saver.Wait())
	}
	s := f.load()
	for i := range savers {
		equal(t, decision(t, s, fmt.Sprintf("p%d-0.test", i)), policy.Allowed)
	}
}

func TestKillDuringASaveLeavesAWholeFile(t *testing.T) {
	f := newFixture(t)
	padding := "// " + strings.Repeat("long enough to take a while ", 2000) + "\n"
	f.write(f.user, padding+"{}")
	known := 0
	for round := range 20 {
		saver := f.saver(f.user, fmt.Sprint("r", round), 1000)
		output, err := saver.StdoutPipe()
		f.must(err)
		f.must(saver.Start())
		lines := bufio.NewScanner(output)
		if !lines.Scan() {
			t.Fatal("the saver saved nothing")
		}
		// The delay only moves the kill to another point of the save.
		time.Sleep(time.Duration(round) * 250 * time.Microsecond)
		f.must(saver.Process.Kill())
		for known++; lines.Scan(); {
			known++
		}
		_ = saver.Wait() // it was killed
		saved := len(f.load().Network.Policy.Allow)
		if saved != known && saved != known+1 || !strings.HasPrefix(f.read(f.user), padding) {
			t.Fatalf("%d saves were reported, and the file holds %d rules", known, saved)
		}
		known = saved
	}
}
