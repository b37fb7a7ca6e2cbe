package bridge

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Loopback returns the network of a command that shares the host's: a proxy
// port, which any local program can reach, and no capture.
func Loopback() (*Network, error) {
	const attempts = 20
	for range attempts {
		v4, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4, 0)))
		if err != nil {
			return nil, fmt.Errorf("cannot open a proxy port: %w", err)
		}
		port := v4.Addr().(*net.TCPAddr).AddrPort().Port()
		network := &Network{ProxyAddr: netip.AddrPortFrom(loopback4, port), CaptureErr: errSharedLoopback}
		network.addProxy(v4)

		// Seatbelt opens a port on both loopbacks, so no stranger may hold the other one.
		v6, err := net.ListenTCP("tcp6", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.IPv6Loopback(), port)))
		if errors.Is(err, syscall.EADDRINUSE) {
			v4.Close()
			continue
		}
		if err == nil {
			network.addProxy(v6)
		}
		return network, nil
	}
	return nil, errors.New("cannot find a proxy port that is free on both 127.0.0.1 and ::1")
}

func (n *Network) addProxy(listener net.Listener) {
	n.Proxy = append(n.Proxy, listener)
	n.closers = append(n.closers, listener)
}
