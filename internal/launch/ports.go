package launch

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/publish"
	"github.com/egressbox/egressbox/sandbox"
)

func (s *Sandbox) openPorts() (*publish.Publisher, error) {
	ports := s.Settings.Network.Publish
	if !s.hasOwnNetwork() {
		// The command listens on the host's loopback itself.
		ports = slices.DeleteFunc(slices.Clone(ports), func(port config.PublishedPort) bool { return port.Host == port.Sandbox })
	}
	publisher, err := publish.Open(ports, s.whyReserved, func(line string) { s.warn(line) })
	if err == nil {
		s.publisher = publisher
		s.atExit(publisher.Close)
	}
	return publisher, err
}

// Publish shows one more port until the sandbox ends, and returns the host's. If that is given as 0, a free one is taken.
func (s *Sandbox) Publish(port config.PublishedPort) (uint16, error) {
	if err := s.enter(); err != nil {
		return 0, err
	}
	defer s.busy.Done()
	network := s.Settings.Network
	isInside := func(other config.PublishedPort) bool { return other.Sandbox == port.Sandbox }
	leadsToHost := func(ports bridge.PortRange) bool { return ports.First <= port.Sandbox && port.Sandbox <= ports.Last }
	switch {
	case port.Sandbox == 0:
		return 0, errors.New("port 0 cannot be published; name the one that the server listens on")
	case !s.isBuilt.Load() || s.egress == nil:
		return 0, errors.New("the sandbox is switched off, so its ports are the host's own")
	case s.hasOwnNetwork() && slices.ContainsFunc(egress.HostPorts(network.Policy), leadsToHost):
		return 0, fmt.Errorf("port %d cannot be published, since a localhost rule leads that port to the host", port.Sandbox)
	case s.box.Backend == sandbox.Seatbelt && !network.AllowLocalBinding && !slices.ContainsFunc(network.Publish, isInside):
		return 0, fmt.Errorf("on macOS the ports that a sandbox may listen on are fixed as it starts; start it with --publish %d", port.Sandbox)
	case !s.hasOwnNetwork() && (port.Host == port.Sandbox || port.Host == 0):
		return port.Sandbox, s.whyReserved(port.Sandbox)
	}
	return s.publisher.Add(port)
}

// whyReserved keeps the sandbox from posing as an approver.
func (s *Sandbox) whyReserved(port uint16) error {
	switch reserved, err := servePorts(s.Dirs.State); {
	case err != nil:
		return fmt.Errorf("it may belong to egressbox serve: %w", err)
	case slices.Contains(reserved, port):
		return errors.New("it belongs to egressbox serve")
	case port == loopbackPort(s.Settings.Approvals.WebhookURL):
		return errors.New("it belongs to the approvals webhook")
	}
	return nil
}

// loopbackPort returns the port that a URL names on this machine's loopback, or 0.
func loopbackPort(address *url.URL) uint16 {
	if address == nil || !config.IsLoopback(address.Hostname()) {
		return 0
	}
	port, _ := net.LookupPort("tcp", cmp.Or(address.Port(), address.Scheme))
	return uint16(port)
}

// servePorts holds the default port even while serve is down, or a sandbox could pose as its page.
func servePorts(stateDir string) ([]uint16, error) {
	announced, err := runlink.ServePorts(stateDir)
	ports := []uint16{netip.MustParseAddrPort(runlink.DefaultAddress).Port()}
	for _, port := range announced {
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports, err
}

func (s *Sandbox) startPublishing(publisher *publish.Publisher) {
	if s.box.Network.HasOwnLoopback() {
		publisher.Start(s.box.Network, s.followedPorts())
	} else {
		publisher.Start(sharedLoopback{}, nil)
	}
}

// followedPorts picks those that are published while something listens on them. It may return nil.
func (s *Sandbox) followedPorts() func(uint16) bool {
	if s.Settings.Network.AllowLocalBinding || s.options.SignIn != nil {
		return func(uint16) bool { return true }
	}
	var forBrowser []uint16
	for _, agent := range s.Settings.Agents() {
		if s.logins[agent.Name] == nil {
			forBrowser = append(forBrowser, agent.SignIn.Ports...)
		}
	}
	if forBrowser == nil {
		return nil
	}
	return func(port uint16) bool { return slices.Contains(forBrowser, port) }
}

// sharedLoopback reaches a command that has no network namespace.
type sharedLoopback struct{}

func (sharedLoopback) Dial(port uint16) (*net.TCPConn, error) {
	conn, err := net.Dial("tcp", net.JoinHostPort("localhost", strconv.Itoa(int(port))))
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

func (sharedLoopback) Listening() ([]uint16, error) { return nil, errors.ErrUnsupported }
