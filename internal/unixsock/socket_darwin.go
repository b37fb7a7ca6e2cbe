package unixsock

import (
	"errors"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func peerUID(fd int) (int, error) {
	credentials, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(credentials.Uid), nil
}

func peerPID(fd int) (int, error) { return unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID) }

// CheckNotSandboxed leaves it to Seatbelt, which refuses the sockets in a hidden folder.
func CheckNotSandboxed(*net.UnixListener, *net.UnixConn) error { return nil }

// shortAlias returns a short path that leads to dir until release is called.
// TMPDIR is itself too long to leave room.
func shortAlias(dir string) (alias string, release func(), err error) {
	private, err := os.MkdirTemp("/tmp", "egressbox")
	if err != nil {
		return "", nil, err
	}
	alias = filepath.Join(private, "state")
	if err := os.Symlink(dir, alias); err != nil {
		return "", nil, errors.Join(err, os.Remove(private))
	}
	return alias, func() { _ = os.RemoveAll(private) }, nil
}
