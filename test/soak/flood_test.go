//go:build soak && linux

package soak

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestFloodOfBlockedNames(t *testing.T) {
	u := newUser(t)
	_, serve := startServe(t, u)
	b := startBox(t, u, boxOptions{})
	const lookUps, connections = 40_000, 5_000
	b.want(order{Verb: lookUp, Target: "flood#." + b.stranger.Name, Count: lookUps, GiveUp: quick}, "NXDOMAIN")
	b.want(order{Verb: connect, Target: "flood#." + b.stranger.Name + ":443", Count: connections, GiveUp: quick}, "403")
	b.wantExactly("egressbox_blocked_total", lookUps+connections)
	serve.wantAtLeast(`domain="other"`, 1)
	b.want(order{Verb: lookUp, Target: b.origin.Name, GiveUp: quick}, "NOERROR")
	if lines := strings.Count(b.finish().Stderr, "\n"); lines > 250 {
		t.Errorf("the flood put %d lines on standard error", lines)
	}
	serve.wantNoLeak()
}

func TestFloodOfUndecidedNamesLeavesAllowedOnesAlone(t *testing.T) {
	u := newUser(t)
	_, serve := startServe(t, u)
	serve.watch(u)
	u.WriteSettings(`{"approvals": {"timeout": "1s"}}`)
	b := startBox(t, u, boxOptions{})
	const count, limit = 20_000, 16_384
	outcomes := b.want(order{Verb: lookUp, Target: "undecided#." + b.stranger.Name, Count: count, GiveUp: quick}, "NOERROR", "REFUSED")
	if outcomes["NOERROR"] != limit {
		t.Errorf("%d names got an address, want %d", outcomes["NOERROR"], limit)
	}
	b.wantExactly(limitBlocks, count-limit)
	b.wantExactly("egressbox_blocked_total", count) // the last of them once they have waited for a connection
	b.want(order{Verb: lookUp, Target: "fresh#." + b.origin.Name, Count: 2_000}, "NOERROR")
	b.finish()
	if leaked := testnet.QueriesContaining(t, "undecided"); len(leaked) > 0 {
		t.Errorf("the resolver saw %d undecided names", len(leaked))
	}
}

func TestFloodOfHalfOpenConnections(t *testing.T) {
	b := startBox(t, newUser(t), boxOptions{})
	const count, limit = 3_000, 2_048
	b.want(order{Verb: silent, Count: count, GiveUp: quick}, "ok", "reset")
	b.wantAtLeast(limitBlocks, count-limit)
	b.await(descriptors, 1, b.baseline[descriptors]+limit+spareDescriptors)
	b.wantTunnelAlive()
	if !testing.Short() {
		// They time out though the agent still holds them. The lasting tunnel, idle as long, does not.
		b.wantExactly(limitBlocks, count)
		b.wantNoLeak()
	}
	b.finish()
}

func TestFloodOfTunnels(t *testing.T) {
	b := startBox(t, newUser(t), boxOptions{openFiles: 2048})
	const count, limit = 2_000, 768
	outcomes := b.want(order{Verb: connect, Target: b.origin.Address(echoPort), Count: count, GiveUp: quick}, "200", "503", "reset")
	if outcomes["200"] != limit-1 {
		t.Errorf("%d tunnels opened beside the lasting one, want %d", outcomes["200"], limit-1)
	}
	b.wantExactly(limitBlocks, count-outcomes["200"])
	b.finish()
}
