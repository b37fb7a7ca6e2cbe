//go:build unix

package terminal

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

// Under the name "box" the test binary is a small `egressbox run`, with no
// sandbox. Its command raises a question with ASK and a notice with NOTE.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "box":
		os.Exit(runBox(os.Args[1]))
	case "box-init":
		os.Exit(runInit(os.Args[1], os.Args[2]))
	}
	testneed.Signals()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func runBox(script string) int {
	console := must(Open(os.Stdin, os.Stdout, os.Stderr))
	defer console.Close()
	if os.Getenv("PATIENT") != "" {
		console.Relay.(*relay).lineGrace = time.Hour
	}
	timeout, _ := time.ParseDuration(os.Getenv("TIMEOUT"))
	desk := approvals.NewDesk(approvals.Options{
		Sandbox:   approvals.Sandbox{Name: "demo", Command: []string{"npm", "install"}},
		Approvers: []approvals.Approver{console}, Timeout: timeout,
	})
	defer desk.Close()
	if os.Getenv("GATE") != "" {
		question := approvals.Question{Kind: approvals.KindCommand, Command: script, Dangers: []string{"recursive_rm"}, Detail: "it removes files recursively"}
		if !desk.Confirm(context.Background(), question).Allows() {
			return 126
		}
	}

	events := make(chan os.Signal, 8)
	signal.Notify(events, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGINT)
	cmd := &exec.Cmd{Path: must(os.Executable()), SysProcAttr: &syscall.SysProcAttr{Setsid: true, Setctty: true}}
	stdin, stdout, stderr := console.Files()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = stdin, stdout, stderr, []*os.File{console.Pty()}
	cmd.SysProcAttr.Ctty = 3
	cmd.Args = []string{"box-init", strconv.Itoa(os.Getpid()), script}
	console.Start()
	must(0, cmd.Start())
	go func() {
		for event := range events {
			switch event {
			case syscall.SIGUSR1:
				go func() {
					verdict := desk.Decide(context.Background(), must(policy.ParseTarget("example.com", 443)))
					console.Notice(fmt.Sprintf("verdict=%s/%s", verdict.Reason, verdict.Rule))
				}()
			case syscall.SIGALRM:
				console.Notice("note\x1b[2J")
				must(0, os.WriteFile("cue", []byte("\n"), 0))
			case syscall.SIGUSR2:
				console.Suspend()
				_ = cmd.Process.Signal(syscall.SIGUSR2)
			default:
				console.Signal(event)
			}
		}
	}()
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

// runInit leads the command's session, and tells the box when the command stops.
func runInit(box, script string) int {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGUSR2)
	cmd := exec.Command("bash", "-c", fmt.Sprintf("ASK() { kill -USR1 %s; }; NOTE() { kill -ALRM %[1]s; read <cue; }; %s", box, script))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: 3}
	must(0, cmd.Start())
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
		switch {
		case err == syscall.EINTR:
		case status.Signaled():
			return 128 + int(status.Signal())
		case status.Exited():
			return status.ExitStatus()
		default:
			_ = syscall.Kill(must(strconv.Atoi(box)), syscall.SIGUSR2)
			<-resumed
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGCONT)
		}
	}
}
