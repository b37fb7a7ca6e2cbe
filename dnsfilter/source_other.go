//go:build !linux

package dnsfilter

import "net"

func allowAnySource(*net.UDPConn) {}
