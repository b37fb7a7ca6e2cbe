package unixsock

import (
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/sys/unix"
)

func peerUID(fd int) (int, error) {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}

func peerPID(fd int) (int, error) {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(credentials.Pid), nil
}

// CheckNotSandboxed fails if an accepted connection comes from another network
// namespace than the listener's, which the kernel gives the accepted socket too.
func CheckNotSandboxed(listener *net.UnixListener, accepted *net.UnixConn) error {
	namespace := func(fd int) (uint64, error) { return unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE) }
	ours, ourErr := ask(listener, namespace)
	theirs, err := ask(accepted, namespace)
	if err = errors.Join(ourErr, err); err != nil {
		return fmt.Errorf("cannot tell whether the call comes from a sandbox, which takes Linux 5.14: %w", err)
	}
	if ours != theirs {
		return errors.New("the call comes from a sandbox, or from another network namespace")
	}
	return nil
}

// shortAlias returns a short path that leads to dir until release is called.
func shortAlias(dir string) (alias string, release func(), err error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", nil, err
	}
	return "/proc/self/fd/" + strconv.Itoa(fd), func() { _ = unix.Close(fd) }, nil
}
