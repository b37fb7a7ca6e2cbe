package sandbox

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data. Of an argument, only the low half is
// compared: the kernel ignores the rest of those that we look at.
const (
	offsetNumber       = 0
	offsetArchitecture = 4
	offsetArgument0    = 16
	offsetArgument1    = 24
	offsetArgument2    = 32
	offsetArgument4    = 48
)

// x32Bit marks the calls of amd64's second ABI, which has numbers of its own.
const x32Bit = 0x40000000

var auditArchitectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

func installSeccomp(nestedNamespaces bool) error {
	architecture, known := auditArchitectures[runtime.GOARCH]
	if !known {
		return fmt.Errorf("there is one for amd64 and arm64, but not for %s", runtime.GOARCH)
	}
	if rules := ownerRules(); rules != nil {
		const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
		// It fails before Linux 5.7, and inside a sandbox that listens already.
		if listener, err := loadFilter(seccompProgram(architecture, nestedNamespaces, rules...), flags); err == nil {
			return answerOwnerCalls(int(listener))
		}
	}
	thread, err := loadFilter(seccompProgram(architecture, nestedNamespaces), 0)
	if err == nil && thread != 0 {
		return fmt.Errorf("thread %d did not take it", thread)
	}
	return err
}

func loadFilter(source instructions, flags uintptr) (result uintptr, _ error) {
	assembled, err := bpf.Assemble(source)
	if err != nil {
		return 0, err
	}
	filter := make([]unix.SockFilter, len(assembled))
	for i, raw := range assembled {
		filter[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC|flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}

type instructions = []bpf.Instruction

func seccompProgram(architecture uint32, nestedNamespaces bool, more ...bpf.Instruction) instructions {
	allow := bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	program := slices.Concat(
		instructions{
			load(offsetArchitecture),
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: architecture, SkipTrue: 1},
			bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS},
			load(offsetNumber),
			bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Bit, SkipFalse: 1},
			fail(unix.ENOSYS),
		},
		// The keyrings are shared with the host; the others are the kernel's widest doors.
		whenAny(instructions{fail(unix.EPERM)}, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG),
		// io_uring makes calls that no filter sees. Told that it is absent, libraries fall back.
		whenAny(instructions{fail(unix.ENOSYS)}, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
		// These two type into a terminal.
		whenAny(slices.Concat(
			instructions{load(offsetArgument1)}, whenAny(instructions{fail(unix.EPERM)}, unix.TIOCSTI, unix.TIOCLINUX), instructions{allow},
		), unix.SYS_IOCTL),
		// Some other families, such as vsock, pay no heed to network namespaces.
		whenAny(slices.Concat(
			instructions{load(offsetArgument0)},
			whenAny(instructions{allow}, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK),
			instructions{fail(unix.EAFNOSUPPORT)},
		), unix.SYS_SOCKET, unix.SYS_SOCKETPAIR),
		// The limit on file locks is a command's mark, which only init sets. It limits nothing, so others are told that they have set it.
		whenAny(slices.Concat(
			instructions{load(offsetArgument0)}, whenAny(instructions{fail(0)}, unix.RLIMIT_LOCKS), instructions{allow},
		), unix.SYS_SETRLIMIT),
		whenAny(slices.Concat(
			instructions{load(offsetArgument1)},
			whenAny(slices.Concat(
				instructions{load(offsetArgument4)}, whenAny(instructions{allow}, markKey),
				// With no new limit it only reads, and a pointer has two halves.
				instructions{load(offsetArgument2)},
				whenAny(slices.Concat(instructions{load(offsetArgument2 + 4)}, whenAny(instructions{allow}, 0), instructions{fail(0)}), 0),
				instructions{fail(0)},
			), unix.RLIMIT_LOCKS),
			instructions{allow},
		), unix.SYS_PRLIMIT64),
	)
	if !nestedNamespaces {
		program = slices.Concat(program,
			// A filter cannot read clone3's flags. Told that it is absent, libc uses clone.
			whenAny(instructions{fail(unix.ENOSYS)}, unix.SYS_CLONE3),
			whenAny(instructions{
				load(offsetArgument0),
				bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.CLONE_NEWUSER, SkipFalse: 1},
				fail(unix.EPERM),
				allow,
			}, unix.SYS_CLONE, unix.SYS_UNSHARE),
		)
	}
	return slices.Concat(program, more, instructions{allow})
}

// whenAny runs body, which must return, if the loaded word is one of the values.
func whenAny(body instructions, values ...uint32) instructions {
	var tests instructions
	for i, value := range values {
		test := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			test.SkipFalse = uint8(len(body))
		}
		tests = append(tests, test)
	}
	return append(tests, body...)
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}
