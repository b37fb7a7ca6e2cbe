package launch

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/metrics"
	"github.com/egressbox/egressbox/policy"
)

func TestSeatbeltReachesOnlyThePortsThatTheRulesAllow(t *testing.T) {
	parse := func(text string) []policy.Rule {
		rule, err := policy.ParseAllowRule(text)
		if err != nil {
			t.Fatal(err)
		}
		return []policy.Rule{rule}
	}
	allow := parse("localhost:7390-7393")
	for want, settings := range map[string]policy.Settings{
		"[{7390 7390} {7392 7392} {7393 7393}]": {Mode: policy.Filtered, Allow: allow},
		"[{7390 7390} {7393 7393}]":             {Mode: policy.Open, Allow: allow, Deny: parse("localhost:7392")},
		"[{7393 7393}]":                         {Mode: policy.Filtered, Allow: allow, Ceilings: []policy.Ceiling{{Rules: parse("localhost:7393")}}},
		"[]":                                    {Mode: policy.Off, Allow: allow},
	} {
		reach, listen, err := seatbeltPorts(config.Network{Policy: settings}, t.TempDir())
		if got := fmt.Sprint(reach); got != want || err != nil || listen.Any || listen.Ports != nil {
			t.Errorf("got %s, %+v and %v, want %s", got, listen, err, want)
		}
	}
}

func TestSeatbeltPublishesOnlyAFreePort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	publishing := func(port uint16) config.Network {
		return config.Network{Publish: []config.PublishedPort{{Host: 8080, Sandbox: port}}}
	}
	for port, want := range map[uint16]string{port: "in use", 7391: "belongs to egressbox serve"} {
		if _, _, err := seatbeltPorts(publishing(port), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	listener.Close()
	reach, listen, err := seatbeltPorts(publishing(port), t.TempDir())
	if err != nil || len(reach) != 1 || !slices.Equal(listen.Ports, []uint16{port}) || !slices.Equal(listen.Never, []uint16{7391}) {
		t.Errorf("got %v, %+v and %v", reach, listen, err)
	}
}

func TestTheUsersSSHCommandStays(t *testing.T) {
	for variable, wantOurs := range map[string]bool{"GIT_SSH_COMMAND=ssh -v": false, "GIT_SSH=plink": false, "GIT_SSH_COMMAND=": true, "TERM=xterm": true} {
		if env := withSSHThroughProxy([]string{variable}); slices.Contains(env, "GIT_SSH_COMMAND="+sshCommand) != wantOurs {
			t.Errorf("%s gave %q", variable, env)
		}
	}
}

func TestServesPortsAreNeitherReachedNorPublished(t *testing.T) {
	const api, shared, neighbour = 3127, 3128, 3129
	state := t.TempDir()
	hub, err := runlink.Listen(state, metrics.New(""), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	rule, err := policy.ParseAllowRule("localhost:3127-3129")
	if err = errors.Join(err, hub.Announce(netip.MustParseAddrPort("127.0.0.1:3127"), shared)); err != nil {
		t.Fatal(err)
	}
	network := config.Network{Policy: policy.Settings{Mode: policy.Filtered, Allow: []policy.Rule{rule}}}
	reach, listen, err := seatbeltPorts(network, state)
	if err != nil || fmt.Sprint(reach) != "[{3129 3129}]" || !slices.Equal(listen.Never, []uint16{7391, api, shared}) {
		t.Errorf("got %v, %+v and %v", reach, listen, err)
	}
	p := &Sandbox{Scope: workspace.Scope{Place: workspace.Place{Dirs: dirs.Dirs{State: state}}, Settings: &config.Settings{}}}
	for port, want := range map[uint16]bool{api: true, shared: true, neighbour: false} {
		if err := p.whyReserved(port); (err != nil) != want {
			t.Errorf("publishing port %d gave %v", port, err)
		}
	}

	if err := os.WriteFile(filepath.Join(state, "serve.json"), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if reach, _, err := seatbeltPorts(network, state); err == nil || p.whyReserved(neighbour) == nil {
		t.Errorf("a damaged announcement opens %v, or lets a port be published", reach)
	}
}
