package capture

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rootless container's network can be entered only from its user namespace, which no
// process with threads may join. So a bare copy of one thread does it, and makes the sockets
// in our own table. We own that user namespace, which is all the right that they then need.

// A childResult lies in memory that the child shares.
type childResult struct {
	sockets socketSet
	failure syscall.Errno
}

func makeSocketsIn(namespace *os.File) (socketSet, error) {
	memory, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(childResult{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return noSockets(), os.NewSyscallError("mmap", err)
	}
	defer unix.Munmap(memory) //nolint:errcheck // it was just mapped
	result := (*childResult)(unsafe.Pointer(&memory[0]))
	result.sockets = noSockets()
	owner, err := unix.IoctlRetInt(int(namespace.Fd()), unix.NS_GET_USERNS)
	if err == nil {
		defer unix.Close(owner)
	}

	// No handler of Go's may run in the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, usual unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &usual); err != nil {
		return noSockets(), os.NewSyscallError("rt_sigprocmask", err)
	}
	child, errno := forkInto(namespace.Fd(), uintptr(owner), result)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &usual, nil) // it has just worked
	if errno != 0 {
		return noSockets(), os.NewSyscallError("clone", errno)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(int(child), nil, unix.WALL, nil)
	}
	if runtime.KeepAlive(namespace); result.failure != 0 {
		return noSockets(), fmt.Errorf("cannot enter that network: %w; %s", result.failure, rightsAdvice)
	}
	return result.sockets, errors.Join(err, result.sockets.check())
}

//go:nosplit
//go:norace
func forkInto(network, owner uintptr, result *childResult) (child uintptr, errno syscall.Errno) {
	if child, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_FILES, 0, 0, 0, 0, 0); child != 0 || errno != 0 {
		return child, errno
	}
	// Root needs no other user namespace, and joining one's own fails.
	if _, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, network, unix.CLONE_NEWNET, 0, 0, 0, 0); errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_SETNS, owner, unix.CLONE_NEWUSER, 0, 0, 0, 0)
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, network, unix.CLONE_NEWNET, 0, 0, 0, 0)
	}
	if result.failure = errno; errno == 0 {
		result.sockets.fill()
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}
