//go:build unix

package sandbox

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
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
	if len(os.Args) != 2 || !slices.Contains([]string{initArgument, plainInitArgument, leaderArgument}, os.Args[1]) {
		return
	}
	// Commands inherit this thread's bounding set of capabilities.
	runtime.LockOSThread()
	control := os.NewFile(controlFD, "control")
	var status int
	var err error
	if os.Args[1] == leaderArgument {
		err = runLeader(control)
	} else {
		status, err = runInit(control, os.Args[1] == initArgument)
	}
	if err != nil {
		if reportOf(err).send(control) != nil {
			fmt.Fprintln(os.Stderr, "egressbox:", err)
		}
		status = statusUnknown
	}
	os.Exit(status)
}

func runInit(control *os.File, confines bool) (status int, err error) {
	var s server
	if confines {
		watched, err := confine(bufio.NewReader(control), control)
		if err != nil {
			return 0, report{reportNotConfined, err.Error()}
		}
		if len(watched) > 0 {
			if s.watch, err = newMountWatch(watched, control); err != nil {
				return 0, err
			}
		}
	}
	if err := closeOnExecAbove(2); err != nil {
		return 0, err
	}
	if err := (report{kind: reportReady}).send(control); err != nil {
		return 0, err
	}
	return s.run(control), nil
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

// startCommand takes a launch's files. Its terminal becomes this process's own.
func startCommand(request launch, files []*os.File, newSession bool) (pid int, err error) {
	defer runtime.KeepAlive(files)
	if err := os.Chdir(cmp.Or(request.Dir, "/")); err != nil {
		return 0, fmt.Errorf("cannot enter the working folder: %w", err)
	}
	program, err := findProgram(request.Command[0], request.Env)
	if err != nil {
		return 0, err
	}
	attributes := &syscall.ProcAttr{
		Env: request.Env, Files: []uintptr{files[0].Fd(), files[1].Fd(), files[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: newSession, Setpgid: !newSession},
	}
	for i, number := range request.Extra {
		const closed = ^uintptr(0)
		attributes.Files = append(attributes.Files, slices.Repeat([]uintptr{closed}, int(number)-len(attributes.Files))...)
		attributes.Files = append(attributes.Files, files[streams+i].Fd())
	}
	if len(files) > request.terminalIndex() {
		terminal := int(files[request.terminalIndex()].Fd())
		if err := unix.IoctlSetInt(terminal, unix.TIOCSCTTY, 0); err != nil {
			return 0, fmt.Errorf("cannot take the command's terminal: %w", err)
		}
		attributes.Sys.Foreground, attributes.Sys.Ctty = true, terminal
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
