package runlink

import (
	"fmt"
	"net"
)

// checkPeer has no user id to compare. The socket takes the access list of the
// state folder, which in a user's profile keeps other users out.
func checkPeer(*net.UnixConn, int) error { return nil }

// hasHungUp cannot be told here.
func hasHungUp(*net.UnixConn) bool { return false }

func shortAlias(dir string) (alias string, release func(), err error) {
	return "", nil, fmt.Errorf("the path %s is too long for a socket; set XDG_STATE_HOME to a shorter one", dir)
}
