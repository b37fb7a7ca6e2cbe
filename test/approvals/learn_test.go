//go:build linux

package approvals_test

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func single(addr netip.Addr) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
}

// claimAddress gives addr to the network namespace of the calling thread.
func claimAddress(addr netip.Addr) error {
	return netlink.AddrReplace(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}, &netlink.Addr{IPNet: single(addr)})
}

// privateRegistry returns the NAME:PORT of an origin that has only a private address.
func privateRegistry(t *testing.T) string {
	addr := netip.MustParseAddr("10.13.0.1")
	var listener net.Listener
	testnet.OnFarSide(t, func() (err error) {
		if err = claimAddress(addr); err == nil {
			listener, err = net.Listen("tcp", addr.String()+":5000")
		}
		return err
	})
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, testnet.Greeting) }))
	}()
	must(t, netlink.RouteReplace(&netlink.Route{Dst: single(addr), Gw: testnet.ResolverIPv4.AsSlice()}))
	return testnet.NewHost(t).ResolveTo(addr).Address(5000)
}

func TestLearningTheAllowlistOfAJob(t *testing.T) {
	t.Parallel()
	u, registry := newUser(t), privateRegistry(t)
	source, results, foreign := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	steps := []string{proxied + "https://" + source.Name, captured + registry, proxied + results.Name}

	parallel := startBox(t, u, "--name", "job-2", "--network", "open")
	for _, step := range steps {
		parallel.succeeds(proxied + foreign.Name)
		u.Run("run", "--name", "job", "--network", "open", "--", "sh", "-c", step+" || true").WantStatus(0)
	}
	parallel.succeeds(proxied + foreign.Name)
	parallel.end()

	u.Run("log", "--suggest").WantStatus(0).WantStdout(foreign.Name).WantStderr("left out 3 runs named job", "--run job")
	u.Run("log", "--suggest", "--since", "1d").WantStatus(0).WantStdout(foreign.Name, source.Name).WantStderr("named job-2", "3 runs named job")
	u.Run("log", "--run", "job").WantStatus(0).WantStdout(source.Name, registry, results.Name, "  name job\n").WantAbsent(foreign.Name)
	blocked := decode[policy.Event](t, u.Run("log", "--run", "job", "--since", "1h", "--blocked", "--json").WantStatus(0).Stdout)
	if blocked.Name != "job" || blocked.Target().String() != registry || blocked.Reason != policy.ReasonPrivateAddress {
		t.Errorf("the job's block is %+v", blocked)
	}
	u.Run("log", "--run", blocked.Run, "--run", "job-2").WantStatus(0).WantStdout(registry, foreign.Name).WantAbsent(source.Name)

	held := []string{"run", "--ask", "never", "--fail-on-block", "--", "sh", "-c"}
	for _, format := range [][]string{nil, {"--json"}} {
		suggestion := u.Run(append([]string{"log", "--suggest", "--run", "job"}, format...)...).WantStatus(0).WantAbsent(foreign.Name)
		if suggestion.Stderr != "" {
			t.Errorf("nothing was left out, but:\n%s", suggestion)
		}
		u.WriteSettings(suggestion.Stdout)
		for _, step := range steps {
			u.Run(append(held, step)...).WantStatus(0)
		}
		u.Run(append(held, proxied+foreign.Name+" || true")...).WantStatus(123)
	}
}

func TestSuggestNamesWhatItLeavesOut(t *testing.T) {
	t.Parallel()
	ownAddr := netip.MustParseAddr("10.13.0.2")
	must(t, claimAddress(ownAddr))
	u, denied, front, behind := newUser(t), testnet.NewHost(t), testnet.NewHost(t).Web(), testnet.NewHost(t)
	own, loopback := testnet.NewHost(t).ResolveTo(ownAddr), testnet.NewHost(t).ResolveTo(netip.MustParseAddr("127.0.0.1"))
	b := startBox(t, u, "--deny", denied.Name, "--allow", own.Name, "--allow", loopback.Name, "--allow", front.Name)
	for _, target := range []string{denied.Name, own.Name, loopback.Name, "--proxytunnel -H 'Host: " + behind.Name + "' " + front.Name} {
		b.fails(proxied + target)
	}
	b.end()
	suggestion := u.Run("log", "--suggest", "--json").WantStatus(0).WantStderr(
		"left out "+denied.Address(80)+" (denylist): denied by the rule "+denied.Name,
		"left out "+own.Address(80)+" (private_address: 10.13.0.2): an address of this machine",
		"left out "+loopback.Address(80)+" (private_address: 127.0.0.1): a loopback address",
		"(name_mismatch: it names "+behind.Name)
	for _, absent := range []string{"allowPrivate", denied.Name, own.Name, loopback.Name, behind.Name} {
		if strings.Contains(suggestion.Stdout, absent) {
			t.Errorf("%s is suggested:\n%s", absent, suggestion)
		}
	}
	u.Run("log", "--since", "soon").WantStatus(125).WantStderr(`"soon"`, "7d")
	if unknown := u.Run("log", "--suggest", "--run", "nobody").WantStatus(125).WantStderr(`id or name "nobody"`); unknown.Stdout != "" {
		t.Errorf("an unknown run gets a suggestion:\n%s", unknown)
	}
}

func TestFollowerAndServeHearTheName(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t)
	const name = "job\x1b[2J\n1"
	s, follower := startServe(t, u, anyPort), u.Start("log", "--follow", "--run", name)
	follower.WaitFor("waiting")
	b := startBox(t, u, "--name", name, "--ask", "never")
	b.fails(proxied + host.Name)
	contains(t, follower.WaitFor(host.Name), `  name "job\x1b[2J\n1"`)
	testkit.Eventually(t, "a decision with the name", func() bool {
		activity := decode[struct{ Recent []policy.Event }](t, s.call(200, "GET", "/v1/activity", ""))
		return slices.ContainsFunc(activity.Recent, func(event policy.Event) bool { return event.Name == name })
	})
	b.end()
}
