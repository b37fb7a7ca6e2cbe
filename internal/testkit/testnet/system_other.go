//go:build !linux

package testnet

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

var errNeedsLinux = errors.New("it needs Linux")

func enter(Options) error                        { return errNeedsLinux }
func onFarSide(func() error) error               { return errNeedsLinux }
func drainTap() (dropped int)                    { return 0 }
func processAttributes(int) *syscall.SysProcAttr { return nil }
func startWithMounts(*exec.Cmd, []mount) error   { return errNeedsLinux }
func moveToDisk(T, string)                       {}
func killGroup(process *os.Process)              { _ = process.Kill() }
