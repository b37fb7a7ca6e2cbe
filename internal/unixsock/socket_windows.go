package unixsock

import (
	"fmt"
	"net"
)

// CheckPeer has no user id to compare. The socket takes the access list of the
// state folder, which in a user's profile keeps other users out.
func CheckPeer(*net.UnixConn, int) error { return nil }

// PeerPID cannot be told here.
func PeerPID(*net.UnixConn) int { return 0 }

// CheckNotSandboxed has no sandbox to tell apart.
func CheckNotSandboxed(*net.UnixListener, *net.UnixConn) error { return nil }

// HasHungUp cannot be told here.
func HasHungUp(*net.UnixConn) bool { return false }

func shortAlias(dir string) (alias string, release func(), err error) {
	return "", nil, fmt.Errorf("the path %s is too long for a socket; set XDG_STATE_HOME to a shorter one", dir)
}
