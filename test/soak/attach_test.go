//go:build soak && linux

package soak

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// An attachedBox has the agent in a container, which knows of no proxy.
type attachedBox struct {
	*box
	rig    *testattach.Rig
	flags  []string
	filter *testnet.Process
}

func forEachWay(t *testing.T, test func(*testing.T, *attachedBox)) {
	testneed.Program(t, "curl", "curl")
	for _, way := range testattach.Distinct {
		t.Run(way.Name, func(t *testing.T) {
			rig := testattach.New(t, way)
			inner, flags, agent := newBox(t, rig.User)
			b := &attachedBox{box: inner, rig: rig, flags: flags}
			b.refused = b.stranger.IPv4.String() // its name would not resolve
			b.Process = rig.User.WithTimeout(3 * patience).Launch(rig.Client.Command(agent, agentArgument))
			b.attach()
			test(t, b)
		})
	}
}

func (b *attachedBox) attach() {
	b.filter = b.rig.Attach(b.flags...)
	b.holdTunnel()
	b.gauge = newGauge(b.t, b.filter.WaitFor("/metrics"), func(url string) string { return b.rig.Beside("curl -fsS " + url).WantStatus(0).Stdout })
}

func TestFloodsInAnAttachedNetwork(t *testing.T) {
	forEachWay(t, func(t *testing.T, b *attachedBox) {
		const lookUps, connections = 20_000, 2_000
		b.want(order{Verb: lookUp, Target: "flood#." + b.stranger.Name, Count: lookUps, GiveUp: quick}, "NXDOMAIN")
		b.want(order{Verb: get, Target: b.refused, Count: connections, GiveUp: quick}, "403")
		b.wantExactly("egressbox_blocked_total", lookUps+connections)
		b.want(order{Verb: get, Target: "n#." + b.origin.Name, Count: connections, GiveUp: quick}, "200")
		b.want(order{Verb: connect, Target: b.origin.Address(echoPort), Count: 1_000, GiveUp: quick}, "200")
		b.wantExactly("egressbox_connections_active", 1+1_000)
		b.finish()
		if lines := strings.Count(b.filter.Stderr(), "\n"); lines > 250 {
			t.Errorf("the flood put %d lines on standard error", lines)
		}
	})
}

func TestAttachKilledOverAndOverLetsNothingOut(t *testing.T) {
	forEachWay(t, func(t *testing.T, b *attachedBox) {
		// It tries all the time, and stops when its input ends.
		knocking := b.rig.Client.Start(`exec 3<&0; (read line <&3) & reader=$!
			while kill -0 $reader 2>/dev/null; do curl -s -m 0.05 -o /dev/null ` + b.refused + `; done`)
		for range 25 {
			must(t, b.filter.Kill())
			b.filter.Wait()
			b.attach()
			b.want(order{Verb: get, Target: "n#." + b.origin.Name, Count: 20, GiveUp: quick}, "200")
		}
		must(t, knocking.Stdin.Close())
		knocking.Wait()
		b.finish()
	})
}
