package testnet

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	load, skipUnless                         = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	callOffset, familyOffset, protocolOffset = 0, 16, 32
)

// A RefusedSocket is a kind of socket that the kernel should seem to lack.
type RefusedSocket struct {
	Family uint32
	// Protocol is 0 for all of the family's.
	Protocol uint32
	Errno    unix.Errno
}

// ExecRefusing replaces this process with command, under which socket(2) fails for that kind.
func ExecRefusing(refused RefusedSocket, command []string) error {
	protocolTest := unix.SockFilter{Code: skipUnless, K: refused.Protocol}
	if refused.Protocol != 0 {
		protocolTest.Jf = 1
	}
	return execFiltered(command, []unix.SockFilter{
		{Code: load, K: callOffset},
		{Code: skipUnless, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: familyOffset},
		{Code: skipUnless, K: refused.Family, Jf: 3},
		{Code: load, K: protocolOffset},
		protocolTest,
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(refused.Errno)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	})
}

// ExecWithoutLandlock replaces this process with command, to which the kernel seems to have no Landlock.
func ExecWithoutLandlock(command []string) error {
	return execFiltered(command, []unix.SockFilter{
		{Code: load, K: callOffset},
		{Code: skipUnless, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	})
}

func execFiltered(command []string, filter []unix.SockFilter) error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return unix.Exec(command[0], command, os.Environ())
}
