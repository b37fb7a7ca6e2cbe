//go:build unix

package approvals

import (
	"os/exec"
	"syscall"
)

// killAsGroup gives cmd a session of its own, which also keeps it off the user's terminal.
func killAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
