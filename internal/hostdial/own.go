package hostdial

import (
	"net"
	"net/netip"
)

// OwnAddresses returns the addresses of this machine's interfaces, with none in IPv4-mapped form.
func OwnAddresses() (map[netip.Addr]bool, error) {
	listed, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	own := map[netip.Addr]bool{}
	for _, each := range listed {
		if network, ok := each.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			own[addr.Unmap()] = true
		}
	}
	return own, nil
}
