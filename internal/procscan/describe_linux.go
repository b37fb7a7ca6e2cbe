package procscan

import (
	"bytes"
	"io"
	"path"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxParents = 8 // further ones are not shown
	// These are in bytes.
	maxName, maxDir, maxCommand, maxParentCommand = 64, 256, 1024, 256

	cutMark = "…"
)

// behind pays for all its steps from the budget.
func (f *Finder) behind(socketInode func() (uint64, error)) (process *policy.Process) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	payFrom := func(began time.Duration) { f.budget.spend(threadTime()-began, time.Now()) }
	began := threadTime()
	inode, err := socketInode()
	if payFrom(began); err != nil {
		return nil
	}
	pid, found := f.Owner(inode)
	if !found {
		return nil
	}
	defer payFrom(threadTime())
	return f.describe(pid)
}

// describe returns nil for a process that has gone.
func (f *Finder) describe(pid int) *policy.Process {
	// The name is logged, and a process's title or first word can hold its arguments.
	file, command := f.link(pid, "exe"), f.commandLine(pid, maxCommand)
	if file == "" || command == nil {
		return nil
	}
	process := &policy.Process{
		PID: pid, Name: keepStart(printable.Line(path.Base(file)), maxName), Command: command,
		Dir: keepEnd(f.link(pid, "cwd"), maxDir), Parents: [][]string{},
	}
	for range maxParents {
		if pid = f.parentOf(pid); pid == 0 || f.network != "" && f.link(pid, "ns/net") != f.network {
			break
		}
		child := command
		if command = f.commandLine(pid, maxParentCommand); command == nil || isOurs(command) {
			break
		}
		if !onlyStarts(command, child) {
			process.Parents = append(process.Parents, command)
		}
	}
	return process
}

// isOurs knows a sandbox's init and its session leaders.
func isOurs(command []string) bool {
	return len(command) == 2 && strings.HasPrefix(command[1], "egressbox-")
}

// onlyStarts knows a shell whose string says no more than its child's command line.
func onlyStarts(shell, child []string) bool {
	return len(shell) == 3 && shell[1] == "-c" && shell[2] == strings.Join(child, " ")
}

func (f *Finder) link(pid int, name string) string {
	target, _ := f.proc.Readlink(strconv.Itoa(pid) + "/" + name) // It may have gone.
	return strings.TrimSuffix(target, " (deleted)")
}

func (f *Finder) readStart(pid int, name string, size int) []byte {
	file, err := f.proc.Open(strconv.Itoa(pid) + "/" + name)
	if err != nil {
		return nil
	}
	defer file.Close()
	start := make([]byte, size)
	size, _ = io.ReadFull(file, start) // Most are shorter.
	return start[:size]
}

func (f *Finder) commandLine(pid, limit int) []string {
	// A title is padded with zeros. Two bytes more tell a cut even where a word ends at the limit.
	text := bytes.TrimRight(f.readStart(pid, "cmdline", limit+2), "\x00")
	if len(text) == 0 {
		return nil
	}
	return strings.Split(keepStart(string(text), limit), "\x00")
}

// parentOf returns 0 if none can be seen.
func (f *Finder) parentOf(pid int) (parent int) {
	stat := f.readStart(pid, "stat", 128) // PID (NAME) STATE PARENT, where the name can hold anything
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
		parent, _ = strconv.Atoi(string(fields[1]))
	}
	return parent
}

func keepStart(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + cutMark
}

func keepEnd(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return cutMark + strings.ToValidUTF8(text[len(text)-limit:], "")
}
