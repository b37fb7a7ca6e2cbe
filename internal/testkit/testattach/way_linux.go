package testattach

import (
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A Way is a kind of network, and how egressbox is attached to it.
type Way struct {
	Name, Flag string
	Account    testnet.Account
	// IsConnected says that the client has an interface, and without egressbox reaches the far side.
	IsConnected bool
}

// The ways.
var (
	Isolated          = Way{"netns-loopback", "--netns", testnet.Root, false}
	Connected         = Way{"pid", "--pid", testnet.Root, true}
	RootlessIsolated  = Way{"rootless-pid-loopback", "--pid", testnet.Ordinary, false}
	RootlessConnected = Way{"rootless-netns", "--netns", testnet.Ordinary, true}
	Sidecar           = Way{"self", "--self", testnet.Root, true}
	Gateway           = Way{"interface", "--interface", testnet.Root, true}

	// Every has them all, and Distinct has one for each set of rules.
	Every    = []Way{Isolated, Connected, RootlessIsolated, RootlessConnected, Sidecar, Gateway}
	Distinct = []Way{Isolated, RootlessConnected, Sidecar, Gateway}
)

// A Rig is a client's network, to which egressbox can be attached.
type Rig struct {
	Way
	User   *testnet.User
	Client *Container
	// Target is where the rules go: the client, or its router.
	Target *Container

	t   *testing.T
	env []string
}

// New returns a rig with nothing attached yet.
func New(t *testing.T, way Way) *Rig {
	t.Helper()
	r := &Rig{Way: way, User: testnet.NewUser(t, way.Account), t: t}
	r.Target = NewContainer(t, r.User)
	if r.Client = r.Target; way.IsConnected {
		r.Target.Connect()
	}
	if way == Gateway {
		r.Client = r.Target.Plug()
	}
	return r
}

// ForEach runs test for each of the ways, in parallel subtests.
func ForEach(t *testing.T, ways []Way, test func(*testing.T, *Rig)) {
	t.Helper()
	for _, way := range ways {
		t.Run(way.Name, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, way))
		})
	}
}

// Launch starts egressbox attach. A sidecar and a gateway have NET_ADMIN and no other capability.
func (r *Rig) Launch(flags ...string) *testnet.Process {
	r.t.Helper()
	target := map[string][]string{"--pid": {r.Target.PID()}, "--netns": {"/proc/" + r.Target.PID() + "/ns/net"}, "--interface": {Bridge}}[r.Flag]
	args := slices.Concat([]string{"attach", r.Flag}, target, flags)
	return r.startBeside(testnet.Binary(r.t), args...)
}

// SetEnv gives variables to each later egressbox, and to no client.
func (r *Rig) SetEnv(variables ...string) { r.env = variables }

// Beside runs a script where egressbox runs.
func (r *Rig) Beside(script string) testnet.Result {
	r.t.Helper()
	return r.startBeside("sh", "-c", script).Wait()
}

func (r *Rig) startBeside(program string, args ...string) *testnet.Process {
	r.t.Helper()
	cmd := r.User.Command(program, args...)
	if r.Way == Sidecar || r.Way == Gateway {
		cmd = r.Target.CommandWith(",+net_admin", program, args...)
	}
	cmd.Env = append(cmd.Env, r.env...)
	return r.User.Launch(cmd)
}

// Attach is Launch, and returns once egressbox says that it filters.
func (r *Rig) Attach(flags ...string) *testnet.Process {
	r.t.Helper()
	p := r.Launch(flags...)
	testkit.Eventually(r.t, "attach writes a line", func() bool {
		select {
		case <-p.Ended():
			r.t.Fatalf("attach has ended\n%s", p.Wait())
		default:
		}
		return strings.Contains(p.Stdout(), "\n")
	})
	return p
}
