//go:build !linux

package dnsfilter

import "net"

func newReceiver(conn net.PacketConn) receiver { return plainReceiver(conn) }
