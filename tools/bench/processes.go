package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func processes() []int {
	entries, _ := os.ReadDir("/proc") // the test network mounts it
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// field returns what follows the colon on the first line of a /proc file that starts with name.
func field(path, name string) (string, error) {
	content, err := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if label, value, _ := strings.Cut(line, ":"); strings.TrimSpace(label) == name {
			return strings.TrimSpace(value), nil
		}
	}
	if err == nil {
		err = fmt.Errorf("%s has no %s", path, name)
	}
	return "", err
}

func processName(pid int) string {
	name, _ := field(fmt.Sprintf("/proc/%d/status", pid), "Name") // empty once it has ended
	return name
}

// sumOverTool adds a measure up over all the session's processes but the client.
func sumOverTool[Amount float64 | time.Duration](s *session, measure func(pid int) (Amount, error)) (total Amount, _ error) {
	for _, pid := range s.pids() {
		if processName(pid) == clientName {
			continue
		}
		amount, err := measure(pid)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
			return 0, err
		}
		total += amount
	}
	return total, nil
}

// memory returns the tool's proportional set size, in MiB.
func (s *session) memory() (float64, error) { return sumOverTool(s, memoryOf) }

func (s *session) processorTime() (time.Duration, error) { return sumOverTool(s, processorTimeOf) }

func (s *session) memoryAtRest(b *bench) (float64, error) {
	b.announce(s.pids())
	time.Sleep(b.duration)
	return s.memory()
}

func memoryOf(pid int) (float64, error) { return mebibytesOf(pid, "Pss") }

// heapOf leaves out the pages of files, which the kernel can drop and all copies of a program share.
func heapOf(pid int) (float64, error) { return mebibytesOf(pid, "Pss_Anon") }

func mebibytesOf(pid int, name string) (float64, error) {
	size, err := field(fmt.Sprintf("/proc/%d/smaps_rollup", pid), name)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.Atoi(strings.TrimSuffix(size, " kB"))
	return float64(kibibytes) / 1024, err
}

// descriptorsOf prefers the folder's size, which is the count since Linux 6.2: only root may list init's.
func descriptorsOf(pid int) (int, error) {
	folder := fmt.Sprintf("/proc/%d/fd", pid)
	if info, err := os.Stat(folder); err == nil && info.Size() > 0 {
		return int(info.Size()), nil
	}
	open, err := os.ReadDir(folder)
	return len(open), err
}

// announce prints pids under -hold, as they are known outside the test network.
func (b *bench) announce(pids []int) {
	if !b.hold {
		return
	}
	var tool []string
	for _, pid := range pids {
		outer, err := outerPid(pid)
		if err != nil {
			b.t.Logf("%s: %v", processName(pid), err)
			continue
		}
		b.t.Logf("%s %s", outer, processName(pid))
		if processName(pid) != clientName {
			tool = append(tool, outer)
		}
	}
	if len(tool) > 0 {
		b.t.Logf("for the next %v: perf record -g -p %s", b.duration, strings.Join(tool, ","))
	}
}
