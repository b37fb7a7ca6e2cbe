//go:build linux

// Package dnssystem tests the DNS filter's defaults, which need a machine whose network and /etc may be changed.
package dnssystem

import (
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/dnsfilter"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns a function that asks an open filter, on a wildcard socket, at the given address.
func serve(t *testing.T, network string, at netip.Addr) func(string, uint16) *dns.Msg {
	filter := dnsfilter.New(dnsfilter.Options{Decider: policy.Compile(policy.Settings{Mode: policy.Open})})
	t.Cleanup(func() { filter.Close() })
	conn, err := net.ListenUDP(network, nil)
	check(t, err)
	go func() { _ = filter.ServeUDP(conn) }()
	server := netip.AddrPortFrom(at, conn.LocalAddr().(*net.UDPAddr).AddrPort().Port())
	return func(name string, qtype uint16) *dns.Msg {
		// The client's socket is connected, so it takes no reply from another address.
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name+".", qtype), server.String())
		check(t, err)
		return reply
	}
}

// Go rereads these files only every few seconds, so this test comes first.
func TestHostsFileIsUsedAndSearchListIsNot(t *testing.T) {
	searched := testnet.NewHost(t)
	searched.Subdomain("*")
	check(t, os.WriteFile("/etc/hosts", []byte("203.0.113.200 single listed.test\n"), 0o644))
	check(t, os.WriteFile("/etc/resolv.conf", []byte("nameserver "+testnet.ResolverIPv4.String()+"\nsearch "+searched.Name+"\n"), 0o644))
	ask := serve(t, "udp4", netip.MustParseAddr("127.0.0.1"))
	for name, want := range map[string]int{"single": 1, "listed.test": 1, "absent": 0, "absent.test": 0} {
		if reply := ask(name, dns.TypeA); len(reply.Answer) != want {
			t.Errorf("want %d addresses: %v", want, reply)
		}
	}
	searched.WantUntouched()
}

func TestRepliesComeFromTheAddressAsked(t *testing.T) {
	host := testnet.NewHost(t)
	_, local, _ := net.ParseCIDR("2001:db8:1::/64")
	check(t, netlink.RouteReplace(&netlink.Route{LinkIndex: 1, Dst: local, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL}))
	for network, addr := range map[string]string{"udp4": "127.0.0.53", "udp6": "2001:db8:1::53"} {
		if reply := serve(t, network, netip.MustParseAddr(addr))(host.Name, dns.TypeA); len(reply.Answer) != 1 {
			t.Errorf("at %s: %v", addr, reply)
		}
	}
}

func TestRecordsComeFromTheSystemsNameServer(t *testing.T) {
	host := testnet.NewHost(t).AddRecords(`@ TXT "hello"`)
	if reply := serve(t, "udp4", netip.MustParseAddr("127.0.0.1"))(host.Name, dns.TypeTXT); len(reply.Answer) != 1 {
		t.Errorf("got %v", reply)
	}
}
