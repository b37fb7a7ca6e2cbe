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

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/publish"
)

func (p *Process) openPorts() (*publish.Publisher, error) {
	ports := p.Settings.Network.Publish
	if !p.hasOwnNetwork() {
		// The command listens on the host's loopback itself.
		ports = slices.DeleteFunc(slices.Clone(ports), func(port config.PublishedPort) bool { return port.Host == port.Sandbox })
	}
	publisher, err := publish.Open(ports, p.whyReserved, func(line string) { p.warn(line) })
	if err == nil {
		p.publisher = publisher
		p.atExit(publisher.Close)
	}
	return publisher, err
}

// whyReserved keeps the sandbox from posing as an approver.
func (p *Process) whyReserved(port uint16) error {
	switch reserved, err := servePorts(p.Dirs.State); {
	case err != nil:
		return fmt.Errorf("it may belong to egressbox serve: %w", err)
	case slices.Contains(reserved, port):
		return errors.New("it belongs to egressbox serve")
	case port == loopbackPort(p.Settings.Approvals.WebhookURL):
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

func (p *Process) startPublishing(publisher *publish.Publisher) {
	if p.box.Network.HasOwnLoopback() {
		publisher.Start(p.box.Network, p.Settings.Network.AllowLocalBinding)
	} else {
		publisher.Start(sharedLoopback{}, false)
	}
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
