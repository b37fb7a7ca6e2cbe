package sandbox

import (
	"encoding/binary"
	"runtime"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func TestSeccompProgram(t *testing.T) {
	const allow, errno = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO
	native, known := auditArchitectures[runtime.GOARCH]
	if !known {
		t.Fatal("there is no filter for", runtime.GOARCH)
	}
	for name, call := range map[string]struct {
		architecture, number, argument0, argument1 uint32
		nested                                     bool
		want                                       uint32
	}{
		"read":                 {architecture: native, number: unix.SYS_READ, want: allow},
		"foreign architecture": {architecture: unix.AUDIT_ARCH_I386, number: unix.SYS_READ, want: unix.SECCOMP_RET_KILL_PROCESS},
		"x32":                  {architecture: native, number: x32Bit | unix.SYS_READ, want: errno | uint32(unix.ENOSYS)},
		"keyctl":               {architecture: native, number: unix.SYS_KEYCTL, want: errno | uint32(unix.EPERM)},
		"io_uring":             {architecture: native, number: unix.SYS_IO_URING_SETUP, want: errno | uint32(unix.ENOSYS)},
		"TIOCSTI":              {architecture: native, number: unix.SYS_IOCTL, argument1: unix.TIOCSTI, want: errno | uint32(unix.EPERM)},
		"TIOCGWINSZ":           {architecture: native, number: unix.SYS_IOCTL, argument1: unix.TIOCGWINSZ, want: allow},
		"vsock":                {architecture: native, number: unix.SYS_SOCKET, argument0: unix.AF_VSOCK, want: errno | uint32(unix.EAFNOSUPPORT)},
		"IPv6":                 {architecture: native, number: unix.SYS_SOCKET, argument0: unix.AF_INET6, want: allow},
		"thread":               {architecture: native, number: unix.SYS_CLONE, argument0: unix.CLONE_THREAD, want: allow},
		"user namespace":       {architecture: native, number: unix.SYS_CLONE, argument0: unix.CLONE_NEWUSER, want: errno | uint32(unix.EPERM)},
		"clone3":               {architecture: native, number: unix.SYS_CLONE3, want: errno | uint32(unix.ENOSYS)},
		"nesting allowed":      {architecture: native, number: unix.SYS_UNSHARE, argument0: unix.CLONE_NEWUSER, nested: true, want: allow},
	} {
		machine, err := bpf.NewVM(seccompProgram(native, call.nested))
		must(t, err)
		// The library's machine loads words as a network does.
		data := make([]byte, 64)
		binary.BigEndian.PutUint32(data[offsetNumber:], call.number)
		binary.BigEndian.PutUint32(data[offsetArchitecture:], call.architecture)
		binary.BigEndian.PutUint32(data[offsetArgument0:], call.argument0)
		binary.BigEndian.PutUint32(data[offsetArgument1:], call.argument1)
		if got, err := machine.Run(data); err != nil || uint32(got) != call.want {
			t.Errorf("%s: got %#x, %v; want %#x", name, got, err, call.want)
		}
	}
}

func TestOnlyInitCanChangeAMark(t *testing.T) {
	const allow, pretend = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO
	const locks, pointer = unix.RLIMIT_LOCKS, 0x1000
	type words = map[int]uint32
	native := auditArchitectures[runtime.GOARCH]
	machine, err := bpf.NewVM(seccompProgram(native, false))
	must(t, err)
	for name, call := range map[string]struct {
		number    uint32
		arguments words
		want      uint32
	}{
		"setrlimit":                   {unix.SYS_SETRLIMIT, words{offsetArgument0: locks, offsetArgument4: markKey}, pretend},
		"setrlimit of another limit":  {unix.SYS_SETRLIMIT, words{offsetArgument0: unix.RLIMIT_NOFILE}, allow},
		"prlimit":                     {unix.SYS_PRLIMIT64, words{offsetArgument1: locks, offsetArgument2: pointer, offsetArgument4: ^markKey}, pretend},
		"a pointer with no low half":  {unix.SYS_PRLIMIT64, words{offsetArgument1: locks, offsetArgument2 + 4: pointer, offsetArgument4: ^markKey}, pretend},
		"prlimit that only reads":     {unix.SYS_PRLIMIT64, words{offsetArgument1: locks, offsetArgument4: ^markKey}, allow},
		"prlimit of another limit":    {unix.SYS_PRLIMIT64, words{offsetArgument1: unix.RLIMIT_NOFILE, offsetArgument2: pointer}, allow},
		"prlimit with init's own key": {unix.SYS_PRLIMIT64, words{offsetArgument1: locks, offsetArgument2: pointer, offsetArgument4: markKey}, allow},
	} {
		data := make([]byte, 64)
		call.arguments[offsetNumber], call.arguments[offsetArchitecture] = call.number, native
		for offset, word := range call.arguments {
			binary.BigEndian.PutUint32(data[offset:], word)
		}
		if got, err := machine.Run(data); err != nil || uint32(got) != call.want {
			t.Errorf("%s: got %#x, %v; want %#x", name, got, err, call.want)
		}
	}
}
