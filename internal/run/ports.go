package run

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"runtime"
	"slices"
	"strconv"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/publish"
	"github.com/egressbox/egressbox/sandbox"
)

func (r *run) openPorts() (*publish.Publisher, error) {
	ports := r.Settings.Network.Publish
	if r.view == nil || runtime.GOOS != "linux" {
		// The command listens on the host's loopback itself.
		ports = slices.DeleteFunc(slices.Clone(ports), func(port config.PublishedPort) bool { return port.Host == port.Sandbox })
	}
	publisher, err := publish.Open(ports, r.whyReserved, func(line string) { r.notices.warn(line) })
	if err == nil {
		r.atExit(publisher.Close)
	}
	return publisher, err
}

// whyReserved keeps the sandbox from posing as an approver.
func (r *run) whyReserved(port uint16) error {
	switch reserved, err := servePorts(r.Dirs.State); {
	case err != nil:
		return fmt.Errorf("it may belong to egressbox serve: %w", err)
	case slices.Contains(reserved, port):
		return errors.New("it belongs to egressbox serve")
	case port == loopbackPort(r.Settings.Approvals.WebhookURL):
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

func (r *run) startPublishing(publisher *publish.Publisher, box *sandbox.Sandbox) {
	if box.Network.HasOwnLoopback() {
		publisher.Start(box.Network, r.Settings.Network.AllowLocalBinding)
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
