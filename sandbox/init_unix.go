//go:build unix

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/envlist"
)

// Init must be the first call in main. A sandbox's first process is this same
// program, started again; there Init does that job and never returns.
func Init() {
	initCalled.Store(true)
	if len(os.Args) != 2 || os.Args[1] != initArgument && os.Args[1] != plainInitArgument {
		return
	}
	// The command inherits this thread's bounding set of capabilities.
	runtime.LockOSThread()
	control := os.NewFile(controlFD, "control")
	status, err := runInit(control, os.Args[1] == initArgument)
	if err != nil {
		failure, ok := errors.AsType[report](err)
		if !ok {
			failure = report{reportFailed, err.Error()}
		}
		if failure.send(control) != nil {
			fmt.Fprintln(os.Stderr, "egressbox:", err)
		}
		status = statusUnknown
	}
	os.Exit(status)
}

func runInit(control *os.File, confines bool) (status int, err error) {
	requests := bufio.NewReader(control)
	if confines {
		if err := confine(requests, control); err != nil {
			return 0, report{reportNotConfined, err.Error()}
		}
	}
	if err := closeOnExecAbove(2); err != nil {
		return 0, err
	}
	var request launch
	if err := receiveRequest(requests, &request); err != nil {
		return 0, err
	}
	var watch *mountWatch
	if len(request.Watched) > 0 {
		if watch, err = newMountWatch(request.Watched, control); err != nil {
			return 0, err
		}
	}
	pid, err := startCommand(request)
	if err != nil {
		return 0, err
	}
	for fd := stdinFD; fd <= stderrFD; fd++ {
		unix.Close(fd)
	}
	// As PID 1 our exit ends every other process. Elsewhere the group is the most that we can reach.
	defer unix.Kill(-pid, unix.SIGKILL) //nolint:errcheck // the group is usually empty
	if err := (report{kind: reportStarted}).send(control); err != nil {
		return 0, err
	}
	go forwardSignals(requests, pid)
	if watch != nil {
		watch.start(control)
		defer func() {
			if watch.finish() {
				status = 128 + int(unix.SIGKILL)
			}
		}()
	}
	defer killAll()
	return reap(pid, control)
}

// closeOnExecAbove keeps from the command what the host's caller left open: Go
// and bwrap both pass such descriptors on.
func closeOnExecAbove(last int) error {
	folder, err := os.Open(descriptorFolder)
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return err
	}
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > last {
			unix.CloseOnExec(fd)
		}
	}
	return nil
}

func startCommand(request launch) (pid int, err error) {
	if err := os.Chdir(request.Dir); request.Dir != "" && err != nil {
		return 0, fmt.Errorf("cannot enter the working folder: %w", err)
	}
	program, err := findProgram(request.Command[0], request.Env)
	if err != nil {
		return 0, err
	}
	attributes := &syscall.ProcAttr{Env: request.Env, Files: []uintptr{stdinFD, stdoutFD, stderrFD}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if request.HasTerminal {
		if err := unix.IoctlSetInt(terminalFD, unix.TIOCSCTTY, 0); err != nil {
			return 0, fmt.Errorf("cannot take the command's terminal: %w", err)
		}
		attributes.Sys.Foreground, attributes.Sys.Ctty = true, terminalFD
	}
	if len(request.Prefix) > 0 {
		return syscall.ForkExec(request.Prefix[0], slices.Concat(request.Prefix, []string{program}, request.Command[1:]), attributes)
	}
	pid, err = syscall.ForkExec(program, request.Command, attributes)
	if errors.Is(err, unix.ENOEXEC) {
		// A script with no #! line, which execvp and shells give to sh.
		pid, err = syscall.ForkExec("/bin/sh", slices.Concat([]string{"sh", program}, request.Command[1:]), attributes)
	}
	if errors.Is(err, unix.ENOENT) {
		return 0, report{reportNotExecutable, program + ": its interpreter is not there"}
	}
	if err != nil {
		return 0, report{reportNotExecutable, program + ": " + err.Error()}
	}
	return pid, nil
}

func findProgram(name string, env []string) (string, error) {
	searchPath, found := envlist.Lookup(env, "PATH")
	if !found {
		searchPath = "/usr/local/bin:/usr/bin:/bin"
	}
	if err := os.Setenv("PATH", searchPath); err != nil {
		return "", err
	}
	program, err := exec.LookPath(name)
	switch {
	case err == nil, errors.Is(err, exec.ErrDot): // a shell, too, obeys a relative entry of PATH
		return program, nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "", report{reportNotFound, name}
	default:
		return "", report{reportNotExecutable, name + ": " + errors.Unwrap(err).Error()}
	}
}

// forwardSignals kills the command when the host goes away, however that happens.
func forwardSignals(requests io.ByteReader, pid int) {
	var resume func()
	for {
		number, err := requests.ReadByte()
		if syscall.Signal(number) == unix.SIGCONT && resume != nil {
			resume()
			resume = nil
		}
		// A failure means that the command has just ended, which reap will see.
		switch signal := syscall.Signal(number); {
		case err != nil:
			_ = unix.Kill(pid, unix.SIGKILL)
			return
		case signal == unix.SIGSTOP && os.Getpid() == 1 && resume == nil:
			resume = suspendAll()
		case slices.Contains(terminalSignals, signal):
			if unix.Kill(-pid, signal) != nil {
				_ = unix.Kill(pid, signal)
			}
		default:
			_ = unix.Kill(pid, signal)
		}
	}
}

var terminalSignals = []syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH}

// reap collects orphans until the command itself ends.
func reap(pid int, host io.Writer) (int, error) {
	for {
		child, status, err := waitFor(-1, unix.WUNTRACED)
		switch {
		case err != nil:
			return 0, err
		case child != pid:
		case status.Stopped():
			if err := (report{kind: reportStopped}).send(host); err != nil {
				return 0, err
			}
		default:
			return exitStatus(status), nil
		}
	}
}
