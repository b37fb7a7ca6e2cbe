//go:build soak && linux

package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// smallDisk mounts a tmpfs at dir, in the test's own mount namespace.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	t.Helper()
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k,mode=777"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	ballast := filepath.Join(dir, "ballast")
	fill = func() {
		if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk gives %v", err)
		}
	}
	return fill, func() { must(t, os.Remove(ballast)) }
}

func TestFullDisk(t *testing.T) {
	u := newUser(t)
	fillState, freeState := smallDisk(t, u.Mkdir("~/.local"))
	fillSettings, _ := smallDisk(t, u.Mkdir("~/.config"))
	const settings = `{"network": {"deniedDomains": ["denied.test"]}}`
	u.WriteSettings(settings)
	b := startBox(t, u, boxOptions{})
	fillState()
	fillSettings()

	b.want(order{Verb: connect, Target: "n#." + b.stranger.Name + ":443", Count: 1_000, GiveUp: quick}, "403")
	b.want(order{Verb: get, Target: b.origin.Name, Count: 100, Parallel: 1, GiveUp: quick}, "200")
	b.WaitFor("no space left")
	b.wantAtLeast("egressbox_events_dropped_total", 1)
	u.Run("run", "--", "true").WantStatus(0)
	u.Run("allow", b.stranger.Name).WantStatus(125).WantStderr("no space left")
	if now := u.ReadFile(u.SettingsFile); now != settings {
		t.Errorf("a save that failed changed the settings to %q", now)
	}
	for _, path := range files(t, filepath.Dir(u.SettingsFile))[1:] {
		if path != u.SettingsFile && !strings.HasSuffix(path, ".lock") {
			t.Errorf("a save that failed left %s", path)
		}
	}

	freeState()
	b.want(order{Verb: get, Target: "after." + b.stranger.Name}, "403")
	b.finish()
	u.Run("log", "--blocked").WantStatus(0).WantStdout("after." + b.stranger.Name)
}

func TestAFullDiskLosesNoCount(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	u := newUser(t)
	fill, free := smallDisk(t, u.Mkdir("~/.local"))
	stranger := testnet.NewHost(t)
	ask := func(count int) testnet.Result {
		return u.Run("run", "--", "curl", "-so", "/dev/null", fmt.Sprintf("http://%s/[1-%d]", stranger.Name, count)).WantStatus(0)
	}
	ask(1)
	fill()
	// The first lines fit in the file's last block, and one is torn at its end.
	ask(100).WantStderr("no space left")
	ask(50).WantStderr("no space left")
	u.Run("log", "--blocked").WantStatus(0).WantStdout("the log could not be written", "and 49 more")
	free()
	ask(1)
	events := 0
	for line := range strings.Lines(u.ReadFile(u.AuditLog)) {
		var fields struct{ Dropped int }
		must(t, json.Unmarshal([]byte(line), &fields))
		events += 1 + fields.Dropped
	}
	if events != 152 {
		t.Errorf("the log counts %d events of 152", events)
	}
}

func TestNoFreeDescriptors(t *testing.T) {
	testneed.Program(t, "prlimit", "util-linux")
	u := newUser(t)
	b := startBox(t, u, boxOptions{})
	limitTo := func(soft int) {
		t.Helper()
		u.Exec("prlimit", "--pid", strconv.Itoa(b.Pid), fmt.Sprintf("--nofile=%d:", soft)).WantStatus(0)
	}
	// From none at all, to enough for a client and not for its origin.
	for _, soft := range []int{3, int(b.baseline[descriptors]) + 1, int(b.baseline[descriptors]) + 4} {
		limitTo(soft)
		b.want(order{Verb: connect, Target: b.stranger.Address(443), Count: 32, GiveUp: time.Second}, "403", "gave up", "reset")
		b.want(order{Verb: connect, Target: "n#." + b.origin.Address(echoPort), Count: 32, GiveUp: time.Second}, "200", "502", "503", "gave up", "reset")
		b.want(order{Verb: lookUp, Target: b.stranger.Name, GiveUp: quick}, "NXDOMAIN")
		b.wantTunnelAlive()
	}
	b.WaitFor("too many open files")
	limitTo(8192)
	b.finish()
}

func TestLaunchWithFewDescriptors(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		u, stranger := newUser(t).WithBackend(backend), testnet.NewHost(t).Web()
		before, started := len(processes(t)), 0
		script := fmt.Sprintf(`echo started; curl -fsm1 %s || curl -fsm1 --noproxy '*' %s`, stranger.Name, stranger.IPv4)
		for limit := 8; limit <= 64; limit++ {
			result := u.Exec("sh", "-c", `ulimit -n "$0" && exec egressbox run -- sh -c "$1"`, strconv.Itoa(limit), script)
			if result.WantAbsent(testnet.Greeting); strings.Contains(result.Stdout, "started") {
				started++
			} else if result.Status < 125 || result.Status > 127 || result.Stderr == "" {
				t.Errorf("with %d open files, a launch fails without saying so: %.1500s", limit, result)
			}
		}
		if started == 0 {
			t.Errorf("%s never started", backend)
		}
		stranger.WantUntouched()
		testkit.EventuallySucceeds(t, func() error {
			if now := processes(t); len(now) > before {
				return fmt.Errorf("failed launches left processes: %v", now)
			}
			return nil
		})
	}
}
