package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A clientError is one that a working client reports, such as a refusal.
type clientError string

func (e clientError) Error() string { return string(e) }

// A session is one contestant with the client in it or beside it.
type session struct {
	others  []int // the processes that were there before
	server  *testnet.Process
	client  *testnet.Process
	output  *os.File
	answers *bufio.Reader
	undo    []func() // for when the client has ended
}

// inSession starts the contestant afresh for work, and leaves none of its processes behind.
func (b *bench) inSession(c contestant, work func(*session) error) error {
	s := &session{others: processes()}
	defer s.stop()
	if err := s.start(b, c); err != nil {
		return err
	}
	return work(s)
}

func (b *bench) userOf(c contestant) *testnet.User {
	if c.asRoot {
		return b.root
	}
	return b.user
}

func (b *bench) command(c contestant, args ...string) *exec.Cmd {
	args = c.around(args...)
	return b.userOf(c).WithEnv(c.env...).Command(args[0], args[1:]...)
}

func (s *session) start(b *bench, c contestant) error {
	cmd := b.command(c, b.userOf(c).Path(clientName), "client", string(c.route))
	if c.way != "" {
		return s.attach(b, c, cmd)
	}
	if c.serve != nil {
		s.server = b.user.Launch(b.user.WithDir("~/").Command(c.program, c.serve...))
		if err := awaitServer(s.server); err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "HTTP_PROXY=http://"+serverAddress)
	}
	if c.holder != "" {
		if _, err := s.hold(b, c); err != nil {
			return err
		}
	}
	return s.launchClient(b, cmd)
}

func (s *session) launchClient(b *bench, cmd *exec.Cmd) error {
	if err := s.launch(b, cmd); err != nil {
		return err
	}
	_, err := s.receive(0)
	return err
}

func (s *session) launch(b *bench, cmd *exec.Cmd) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd.Stdout = input
	s.client, s.output, s.answers = b.user.Launch(cmd), output, bufio.NewReader(output)
	return nil
}

func awaitServer(server *testnet.Process) error {
	return awaitReady(server, func() bool {
		conn, err := net.Dial("tcp", serverAddress)
		return err == nil && conn.Close() == nil
	})
}

// awaitLine is for egressbox, which prints one once it is ready.
func awaitLine(server *testnet.Process) error {
	return awaitReady(server, func() bool { return strings.Contains(server.Stdout(), "\n") })
}

func awaitReady(server *testnet.Process, isReady func() bool) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if isReady() {
			return nil
		}
		select {
		case <-server.Ended():
			return fmt.Errorf("it ended at once: %s%s", server.Stdout(), server.Stderr())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return fmt.Errorf("it was not ready within %v", patience)
}

// ask returns the rate at which the client carried out an order.
func (s *session) ask(o order) (float64, error) {
	if err := json.NewEncoder(s.client.Stdin).Encode(o); err != nil {
		return 0, err
	}
	return s.receive(o.Duration)
}

func (s *session) receive(duration time.Duration) (float64, error) {
	line, err := s.readLine(time.Now().Add(duration + 2*patience))
	if err != nil {
		return 0, err
	}
	var got answer
	if err := json.Unmarshal(line, &got); err != nil {
		return 0, fmt.Errorf("it wrote %q, which is not the client's", line)
	}
	if got.Error != "" {
		return 0, clientError(got.Error)
	}
	return got.Rate, nil
}

func (s *session) readLine(deadline time.Time) ([]byte, error) {
	_ = s.output.SetReadDeadline(deadline) // a pipe takes one
	line, err := s.answers.ReadSlice('\n')
	if errors.Is(err, io.EOF) {
		awaitEnd(s.client)
	}
	if err != nil {
		return nil, fmt.Errorf("no answer (%w): %s", err, s.client.Stderr())
	}
	return line, nil
}

// pids returns every process of the session, orphans too. The test network has a process table of its own.
func (s *session) pids() []int {
	return slices.DeleteFunc(processes(), func(pid int) bool { return slices.Contains(s.others, pid) })
}

// stop lets a sandbox end by itself first, so that it removes its temporary files.
func (s *session) stop() {
	if s.client != nil {
		s.client.Stdin.Close()
		awaitEnd(s.client)
		s.output.Close()
	}
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	if s.server != nil {
		_ = s.server.Signal(syscall.SIGKILL) // a proxy is slow to leave, and its files go with the test network
	}
	for deadline := time.Now().Add(patience); len(s.pids()) > 0 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		for _, pid := range s.pids() {
			if process, err := os.FindProcess(pid); err == nil {
				_ = errors.Join(process.Kill(), process.Release()) // it may have ended meanwhile
			}
		}
	}
}

func awaitEnd(process *testnet.Process) {
	select {
	case <-process.Ended():
	case <-time.After(3 * time.Second):
	}
}
