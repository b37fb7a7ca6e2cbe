//go:build linux

package network_test

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

// An attachment is a running attach. What only attach does is tested in test/attach.
type attachment struct {
	*testnet.Process
	way testattach.Way
}

// ownLines are those that attach writes whatever its clients do.
var ownLines = regexp.MustCompile(`(?m)^.*(cannot see all that will run in this network|the rules stay, so nothing gets out).*\n`)

func (a *attachment) stop(t *testing.T) testnet.Result {
	t.Helper()
	must(t, a.Signal(syscall.SIGTERM))
	result := a.Wait()
	result.Stderr = ownLines.ReplaceAllString(result.Stderr, "")
	return result
}

func (b *box) isBehindGateway() bool { return b.filter != nil && b.filter.way == testattach.Gateway }

func behindAttach(t *testing.T, rig *testattach.Rig) frontEnd {
	return frontEnd{rig.User, func(flags ...string) *box {
		filter := &attachment{rig.Attach(flags...), rig.Way}
		b := startAgent(t, rig.User, rig.Client.Command("python3", "-IS", "-c", agent))
		b.filter, b.ways, b.tunnels = filter, []way{byCapture}, []policy.Via{policy.ViaTransparent}
		return b
	}}
}

func TestTheSameCasesHoldBehindAttach(t *testing.T) {
	t.Parallel()
	clients := everydayClients(t)
	for _, each := range []struct {
		name string
		ways []testattach.Way
		test func(*testing.T, frontEnd)
	}{
		{"leaks", testattach.Every, otherHostsSeeNothing},
		{"families", testattach.Every, bothFamiliesWork},
		{"clients", testattach.Distinct, func(t *testing.T, f frontEnd) { clients(t, f, false) }},
		{"name check", testattach.Distinct, namesInsideTunnelsAreChecked},
		{"rules", testattach.Distinct, rulesHold},
		{"half-close", testattach.Distinct, eitherSideMayHalfClose},
	} {
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			testattach.ForEach(t, each.ways, func(t *testing.T, rig *testattach.Rig) { each.test(t, behindAttach(t, rig)) })
		})
	}
}
