//go:build linux

// Package attach_test holds what only attach does. The cases that it shares with run are in test/network.
package attach_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

// goLookup makes the test binary a client with Go's own resolver.
const goLookup = "go-lookup"

// lacking has the arguments that make the test binary a launcher, under which the kernel seems to lack a part.
var lacking = map[string]testnet.RefusedSocket{
	"without-nftables": {Family: syscall.AF_NETLINK, Protocol: syscall.NETLINK_NETFILTER, Errno: syscall.EPROTONOSUPPORT},
	"without-ipv6":     {Family: syscall.AF_INET6, Errno: syscall.EAFNOSUPPORT},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && lacking[os.Args[1]].Errno != 0 {
		fmt.Fprintln(os.Stderr, testnet.ExecRefusing(lacking[os.Args[1]], os.Args[2:]))
		os.Exit(1)
	}
	if len(os.Args) > 1 && os.Args[1] == goLookup {
		resolver := net.Resolver{PreferGo: true}
		for _, name := range os.Args[2:] {
			if addrs, err := resolver.LookupHost(context.Background(), name); err == nil {
				fmt.Println(addrs[0], name)
			}
		}
		return
	}
	testnet.Main(m)
}

const (
	curl = "curl -fsS "
	// statusFailed is that of egressbox's own errors.
	statusFailed = 125
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func forEach(t *testing.T, ways []testattach.Way, test func(*testing.T, *testattach.Rig)) {
	t.Helper()
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	testneed.Program(t, "dig", "dnsutils")
	testneed.Program(t, "python3", "python3")
	testattach.ForEach(t, ways, test)
}

func only(ways ...testattach.Way) []testattach.Way { return ways }

var connected = only(testattach.Connected, testattach.RootlessConnected, testattach.Sidecar, testattach.Gateway)

func python(program string, args ...any) string {
	return "python3 -IS -c '" + program + "' " + fmt.Sprintln(args...)
}

func wantReachable(c *testattach.Container, urls ...string) {
	c.Sh(curl + strings.Join(urls, " ")).WantStatus(0).WantStdout(strings.Repeat(testnet.Greeting, len(urls)))
}

func wantRefused(c *testattach.Container, url string) {
	c.Sh(curl + url).WantFailure().WantStderr("curl: (")
}

func addressOf(t *testing.T, c *testattach.Container, host *testnet.Host) string {
	t.Helper()
	address := strings.TrimSpace(c.Sh("dig +short " + host.Name).WantStatus(0).Stdout)
	if !strings.HasPrefix(address, "198.18.") && !strings.HasPrefix(address, "198.19.") {
		t.Fatalf("%s has the address %q", host.Name, address)
	}
	return address
}

// at is a URL that reaches host at an address, with no look-up.
func at(host *testnet.Host, address string) string {
	return fmt.Sprintf("--resolve %s:%s https://%s", host.Address(443), address, host.Name)
}

func stop(t *testing.T, filter *testnet.Process) testnet.Result {
	t.Helper()
	must(t, filter.Signal(syscall.SIGTERM))
	return filter.Wait().WantStatus(0)
}

func decisionsIn(t *testing.T, text string) (lines []policy.Event) {
	t.Helper()
	for each := range strings.Lines(text) {
		var line policy.Event
		if must(t, json.Unmarshal([]byte(each), &line)); line.Decision != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func allowing(hosts ...*testnet.Host) string {
	names := []string{}
	for _, host := range hosts {
		names = append(names, `"`+host.Name+`"`)
	}
	return `{"network": {"allowedDomains": [` + strings.Join(names, ", ") + `]}}`
}
