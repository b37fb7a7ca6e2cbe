package bridge

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// Our ports lie below 1024, where no program inside can listen. 1021 and 1022
// are set aside for experiments (RFC 4727).
const (
	dnsPort     = 53
	proxyPort   = 1021
	capturePort = 1022
)

// A family holds all that differs between IPv4 and IPv6.
type family struct {
	domain   uint8
	loopback netip.Prefix
	// localhost is the one loopback address that can lead to the host.
	localhost, wildcard netip.Addr
	// own is given to lo: with loopback addresses alone, getaddrinfo takes the
	// machine to be offline. Both are dummy addresses (RFC 7600, RFC 9780).
	own                             netip.Addr
	level, transparent              int
	capture, dnsPackets, dnsStreams role
}

func ipv4() family {
	return family{
		domain: unix.AF_INET, loopback: netip.MustParsePrefix("127.0.0.0/8"),
		localhost: loopback4, wildcard: netip.IPv4Unspecified(), own: netip.MustParseAddr("192.0.0.8"),
		level: unix.SOL_IP, transparent: unix.IP_TRANSPARENT,
		capture: roleCapture4, dnsPackets: roleDNSPackets4, dnsStreams: roleDNSStreams4,
	}
}

func ipv6() family {
	return family{
		domain: unix.AF_INET6, loopback: netip.MustParsePrefix("::1/128"),
		localhost: netip.IPv6Loopback(), wildcard: netip.IPv6Unspecified(), own: netip.MustParseAddr("100:0:0:1::8"),
		level: unix.SOL_IPV6, transparent: unix.IPV6_TRANSPARENT,
		capture: roleCapture6, dnsPackets: roleDNSPackets6, dnsStreams: roleDNSStreams6,
	}
}

// Accept takes the sockets that [Offer] sent and sets the sandbox's network up.
// It must finish before the command starts, while init can still be trusted.
// Connections to hostPorts on the sandbox's localhost are captured too.
//
// Accept obeys conn's deadline, and takes ownership of conn.
func Accept(conn *net.UnixConn, hostPorts []PortRange) (*Network, error) {
	rules := newRuleset(hostPorts, ipv4(), ipv6()) // while init is still starting
	received, err := receiveSockets(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer received.close()

	// Without this socket only listening and socketInode fail, and they say so.
	diagnostics, _ := received.takeNetlink(roleDiagnostics)
	servers := &servers{init: conn, diagnostics: diagnostics, hostPorts: hostPorts}
	network := &Network{inside: servers, closers: []io.Closer{servers}}
	routes, routesErr := received.takeNetlink(roleRoutes)
	if routesErr == nil {
		defer routes.Close()
		enableBigTCP(routes)
		routesErr = setLoopbackUp(routes)
		unpaceLocalhost(routes)
	}
	if err := network.openProxy(received); err != nil {
		network.Close()
		return nil, fmt.Errorf("cannot open the proxy port: %w", errors.Join(err, routesErr))
	}
	servers.proxyPort = network.ProxyAddr.Port()

	if network.CaptureErr = routesErr; routesErr == nil {
		network.CaptureErr = network.openCapture(received, routes, rules)
	}
	return network, nil
}

func (n *Network) openProxy(received sockets) error {
	fd, err := received.take(roleProxy)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	listener, err := netsetup.Listen(fd, netip.AddrPortFrom(loopback4, proxyPort))
	if errors.Is(err, unix.EACCES) {
		// A setuid bwrap owns the namespace, so we have no more rights there than the command.
		listener, err = netsetup.Listen(fd, netip.AddrPortFrom(loopback4, 0))
	}
	if err != nil {
		return err
	}
	n.ProxyAddr = netip.AddrPortFrom(loopback4, listener.Addr().(*net.TCPAddr).AddrPort().Port())
	n.addProxy(listener)
	return nil
}

// openCapture adds the routes last, so that after a failure a connection to the
// outside is told at once that the network is unreachable.
func (n *Network) openCapture(received sockets, routes netsetup.Netlink, rules ruleset) error {
	if err := addAddress(routes, ipv4()); err != nil {
		return err
	}
	// IPv6 may be missing from the kernel, switched off, or forbidden to this process.
	if _, offered := received[roleCapture6]; !offered || addAddress(routes, ipv6()) != nil {
		rules = newRuleset(rules.hostPorts, ipv4())
	}
	if rules.err != nil {
		return rules.err
	}
	var opened Network
	for _, f := range rules.families {
		if err := opened.openFamily(received, f); err != nil {
			opened.Close()
			return err
		}
	}
	if err := opened.installCapture(received, routes, rules); err != nil {
		opened.Close()
		return err
	}
	n.Captured, n.DNSPackets, n.DNSStreams = opened.Captured, opened.DNSPackets, opened.DNSStreams
	n.Refused, n.RefusedErr = opened.Refused, opened.RefusedErr
	n.closers = append(n.closers, opened.closers...)
	return nil
}

func (n *Network) installCapture(received sockets, routes netsetup.Netlink, rules ruleset) error {
	netfilter, err := received.takeNetlink(roleNetfilter)
	if err == nil {
		err = n.addRules(netfilter, rules)
	}
	if err != nil {
		return fmt.Errorf("cannot add an nftables tproxy rule (kernel modules nf_tables and nft_tproxy): %w", err)
	}
	for _, f := range rules.families {
		if err := routeAllToLoopback(routes, f); err != nil {
			return err
		}
	}
	return nil
}

// addRules takes ownership of the socket. A kernel that cannot log still captures.
func (n *Network) addRules(netfilter netsetup.Netlink, rules ruleset) error {
	if n.RefusedErr = netfilter.JoinLog(logGroup); n.RefusedErr == nil {
		err := netfilter.Exchange(rules.batch, nil)
		if err == nil {
			n.Refused = netsetup.NewDatagramLog(netfilter)
			n.closers = append(n.closers, n.Refused)
			return nil
		}
		n.RefusedErr = fmt.Errorf("cannot add an nftables log rule (kernel module nft_log): %w", err)
	}
	batch, err := buildBatch(rules.families, rules.hostPorts, false)
	if err == nil {
		err = netfilter.Exchange(batch, nil)
	}
	go netfilter.Close() // That can wait for milliseconds in the kernel.
	return err
}

func (n *Network) openFamily(received sockets, f family) error {
	captured, err := openSocket(received, f.capture, f, netip.AddrPortFrom(f.localhost, capturePort), netsetup.Listen)
	if err != nil {
		return err
	}
	n.Captured, n.closers = append(n.Captured, captured), append(n.closers, captured)

	anyResolver := netip.AddrPortFrom(f.wildcard, dnsPort)
	streams, err := openSocket(received, f.dnsStreams, f, anyResolver, netsetup.Listen)
	if err != nil {
		return err
	}
	n.DNSStreams, n.closers = append(n.DNSStreams, streams), append(n.closers, streams)

	packets, err := openSocket(received, f.dnsPackets, f, anyResolver, netsetup.ListenUDP)
	if err != nil {
		return err
	}
	n.DNSPackets, n.closers = append(n.DNSPackets, packets), append(n.closers, packets)
	return nil
}
