package testnet

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// onSpareThread runs work on a thread that ends with it, so work may change the thread's namespaces.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends, and /proc/self shows its namespaces.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(work)
	}()
	return <-done
}

// processAttributes gives a new session, so that no question reaches the developer's terminal.
func processAttributes(id int) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	switch {
	case id == 0:
	case UsersAreDistinct():
		attributes.Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	default:
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: id, HostID: 0, Size: 1}}
		attributes.GidMappings = attributes.UidMappings
	}
	return attributes
}

func startWithMounts(cmd *exec.Cmd, mounts []mount) error {
	if len(mounts) == 0 {
		return cmd.Start()
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making a mount namespace: %w", err)
		}
		for _, m := range mounts {
			if err := unix.Mount(m.source, m.target, "", unix.MS_BIND, ""); err != nil {
				return fmt.Errorf("covering %s: %w", m.target, err)
			}
		}
		return cmd.Start()
	})
}

func killGroup(process *os.Process) {
	_ = unix.Kill(-process.Pid, unix.SIGKILL)
	_ = process.Kill()
}
