//go:build unix

package sandbox

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fdpass"
)

// Job control needs a session leader above the command, and init can lead only one
// session. So each further command with a terminal gets a leader: this program, once more.

// startLeader returns the socket to the new leader. That inherits controlFD, the launch's files, and then its own program.
func startLeader(files []*os.File) (*os.File, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	program, held, err := leaderProgram(controlFD + 1 + len(files))
	if err == nil {
		defer held.Close()
		fds := []uintptr{0, 1, 2, theirs.Fd()}
		for _, file := range append(slices.Clip(files), held) {
			fds = append(fds, file.Fd())
		}
		_, err = syscall.ForkExec(program, []string{"egressbox", leaderArgument}, &syscall.ProcAttr{Files: fds, Sys: &syscall.SysProcAttr{Setsid: true}})
	}
	if err != nil {
		ours.Close()
		return nil, fmt.Errorf("cannot give the command a terminal: %w; redirect its three streams to run it without one", err)
	}
	return ours, nil
}

// followLeader takes a leader that vanishes for the end of its command, which nothing would report any more.
func (s *server) followLeader(j *job, leader *os.File, request launch) {
	defer leader.Close()
	_ = sendRequest(leader, &request) // the read fails too
	for {
		news, err := readReport(leader)
		if err != nil {
			s.work <- func() { s.kill(j) }
			return
		}
		s.work <- func() { s.hear(j, news) }
	}
}

func runLeader(init *os.File) error {
	if err := closeOnExecAbove(2); err != nil {
		return err
	}
	var request launch
	if err := receiveRequest(bufio.NewReader(init), &request); err != nil {
		return err
	}
	var files []*os.File
	for i := range request.terminalIndex() + 1 {
		files = append(files, os.NewFile(uintptr(controlFD+1+i), "stream"))
	}
	pid, err := startCommand(request, files, false)
	if err != nil {
		return err
	}
	fdpass.Close(files[:request.terminalIndex()])
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGTTOU)
	for news := (report{reportStarted, strconv.Itoa(pid)}); ; {
		if err := news.send(init); err != nil || news.kind == reportExited {
			return err
		}
		_, status, err := waitFor(pid, unix.WUNTRACED)
		if err != nil {
			return err
		}
		if news = changeOf(status); news.kind == reportExited {
			// A leader's exit hangs up the foreground group, which holds what the command left running.
			_ = unix.IoctlSetPointerInt(int(files[request.terminalIndex()].Fd()), unix.TIOCSPGRP, os.Getpid())
		}
	}
}
