//go:build !unix

package proxy

import (
	"net"
)

// Here no client is captured: each waits for the proxy's answer before it sends.
func hasBacklog(net.Listener) bool { return false }

func hasUnread(net.Conn) bool { return false }
