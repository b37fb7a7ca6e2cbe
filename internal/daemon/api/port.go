package api

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
)

// ChooseAddress resolves address, and puts a free port in place of port 0.
func ChooseAddress(address string) (netip.AddrPort, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	if resolved.IP == nil {
		resolved.IP = net.IPv4zero
	}
	if resolved.Port == 0 {
		trial, err := net.ListenTCP("tcp", resolved)
		if err != nil {
			return netip.AddrPort{}, err
		}
		defer trial.Close()
		resolved.Port = trial.Addr().(*net.TCPAddr).Port
	}
	chosen := resolved.AddrPort()
	return netip.AddrPortFrom(chosen.Addr().Unmap(), chosen.Port()), nil
}

// Bind listens on address. Its errors point to flag, by which the user chooses another.
func Bind(address netip.AddrPort, flag string) (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d is in use on %s; stop the program that has it, or choose another with %s", address.Port(), address.Addr(), flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, flag)
	}
	return listener, nil
}
