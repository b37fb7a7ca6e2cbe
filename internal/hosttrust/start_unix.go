//go:build unix

package hosttrust

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// StartLauncher starts egressbox itself, or a bwrap from [Host.Find], with files as
// its descriptors. It gets none of the host's variables, and a session of its own,
// which keeps the real terminal and its signals away.
func StartLauncher(argv []string, files []*os.File, attributes *syscall.SysProcAttr) (pid int, err error) {
	defer runtime.KeepAlive(files)
	attributes.Setsid = true
	start := &syscall.ProcAttr{Dir: "/", Env: []string{"GOMAXPROCS=1"}, Sys: attributes}
	for _, file := range files {
		start.Files = append(start.Files, file.Fd())
	}
	return syscall.ForkExec(argv[0], argv, start)
}

// StartSelf starts egressbox again as it was called, in a session of its own, with one more variable and other streams.
func StartSelf(variable string, streams ...*os.File) (*os.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.StartProcess(self, os.Args, &os.ProcAttr{
		Env: append(os.Environ(), variable), Files: streams, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// detach gives cmd a session of its own, unless it may use a terminal that is there.
func detach(cmd *exec.Cmd, mayUseTerminal bool) {
	if mayUseTerminal {
		if terminal, err := os.Open("/dev/tty"); err == nil {
			terminal.Close()
			return
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
