package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
)

// A way is the flag that tells attach what to filter.
type way string

const (
	fromOutside way = "--pid"
	asSidecar   way = "--self"
	asGateway   way = "--interface"
)

// gatewayDevice leads to the client, which may send from any address of sources.
const gatewayDevice = "clients"

var sources = netip.MustParsePrefix("10.90.0.0/16")

// attach starts the client, and then the filter. Each session has namespaces of its own, so no rule or tracked connection outlasts it.
func (s *session) attach(b *bench, c contestant, client *exec.Cmd) error {
	machine, clients, err := s.makeNetworks(b.t, c.way)
	if err != nil {
		return err
	}
	if err := clients.do(func() error { return s.launchClient(b, client) }); err != nil {
		return err
	}
	args := []string{"attach", string(c.way)}
	switch c.way {
	case fromOutside:
		args = append(args, strconv.Itoa(s.client.Pid))
	case asGateway:
		args = append(args, gatewayDevice)
	}
	return machine.do(func() error {
		s.server = b.root.Launch(b.root.Command(c.program, args...))
		return awaitLine(s.server)
	})
}

// memoryWithClients keeps each client's connection open while the gateway is weighed.
func memoryWithClients(count int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		b.root.WriteFile(b.root.AuditLog, "")
		var size float64
		err := b.inSession(c, func(s *session) error {
			err := s.amidTunnels(keepOpenApart, count, func() (err error) {
				size, err = s.memoryAtRest(b)
				return err
			})
			if seen := b.countPeers(); err == nil && seen != count {
				return fmt.Errorf("the gateway's log has %d clients, not %d", seen, count)
			}
			return err
		})
		return []float64{size}, err
	}
}

func (b *bench) countPeers() int {
	peers := map[netip.Addr]bool{}
	for line := range strings.Lines(b.root.ReadFile(b.root.AuditLog)) {
		var event struct{ Peer netip.Addr }
		if json.Unmarshal([]byte(line), &event) == nil && sources.Contains(event.Peer) {
			peers[event.Peer] = true
		}
	}
	return len(peers)
}
