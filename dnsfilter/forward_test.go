package dnsfilter

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// nameserver answers each question with an alias, an address and one record of
// each forwarded type, or with many for a name that starts with "big".
func nameserver(t *testing.T, rcode int) (netip.AddrPort, chan *dns.Msg) {
	queries := make(chan *dns.Msg, 100)
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		queries <- query
		lines := []string{"CNAME real.test.", "A 203.0.113.1", `TXT "text"`, "MX 1 mail.test.", "SRV 1 2 3 db.test."}
		if strings.HasPrefix(query.Question[0].Name, "big") {
			lines = slices.Repeat([]string{`TXT "` + strings.Repeat("x", 200) + `"`}, 10)
		}
		reply := new(dns.Msg).SetRcode(query, rcode)
		for _, line := range lines {
			record, _ := dns.NewRR("real.test. " + line)
			reply.Answer = append(reply.Answer, record)
		}
		if w.LocalAddr().Network() == "udp" {
			reply.Truncate(ednsSize)
		}
		_ = w.WriteMsg(reply)
	})
	udp, tcp := listen(t)
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handler, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return netip.MustParseAddrPort(tcp.Addr().String()), queries
}

func TestOnlyAllowedRecordsAreForwarded(t *testing.T) {
	server, queries := nameserver(t, dns.RcodeSuccess)
	r := newRig(t, Options{Nameservers: []netip.AddrPort{server}})
	for _, c := range []struct {
		name  string
		qtype uint16
		reply string
	}{
		{"ExAcT.test", dns.TypeTXT, `NOERROR "text"`},
		{"exact.test", dns.TypeMX, "NOERROR 1 mail.test."},
		{"_mongodb._tcp.exact.test", dns.TypeSRV, "NOERROR 1 2 3 db.test."},
		{"_dmarc.exact.test", dns.TypeTXT, `NOERROR "text"`},
		{"_anything._tcp.good.test", dns.TypeSRV, "NOERROR 1 2 3 db.test."},
		{"_secret._tcp.exact.test", dns.TypeSRV, "NOERROR Filtered"},
		{"secret._mongodb._tcp.exact.test", dns.TypeSRV, "NOERROR Filtered"},
		{"_dmarc._dmarc.exact.test", dns.TypeTXT, "NOERROR Filtered"},
		{"_mongodb._tcp.other.test", dns.TypeSRV, "NOERROR Filtered"},
		{"_dmarc.localhost", dns.TypeTXT, "NOERROR"},
		{"_ldap._tcp.exact.test", dns.TypeSRV, "NXDOMAIN Blocked"},
	} {
		query := question(c.name, c.qtype)
		query.CheckingDisabled = true
		query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: dns.EDNS0LOCALSTART, Data: []byte("secret")}}
		reply := r.send(query)
		wantReply(t, reply, c.reply)
		if len(queries) != len(reply.Answer) {
			t.Fatalf("%s: %d queries went upstream", c.name, len(queries))
		}
		for _, record := range reply.Answer {
			sent := <-queries
			fresh := question(strings.ToLower(c.name), c.qtype)
			fresh.Id = sent.Id
			if sent.String() != fresh.String() || record.Header().Name != c.name+"." {
				t.Errorf("sent %v\nand answered %v", sent, record)
			}
		}
	}
}

func TestForwardingFailsOverAndFetchesLongAnswers(t *testing.T) {
	failing, _ := nameserver(t, dns.RcodeServerFailure)
	working, _ := nameserver(t, dns.RcodeSuccess)
	wantReply(t, newRig(t, Options{Nameservers: []netip.AddrPort{failing}}).ask("exact.test", dns.TypeTXT), "SERVFAIL Network Error")

	r := newRig(t, Options{Nameservers: []netip.AddrPort{failing, working}})
	query := new(dns.Msg).SetQuestion("big.good.test.", dns.TypeTXT)
	if reply := r.send(query); !reply.Truncated || len(reply.Answer) > 2 {
		t.Errorf("without EDNS: %v", reply)
	}
	if reply := r.send(query.SetEdns0(4096, false)); reply.Truncated || len(reply.Answer) != 10 {
		t.Errorf("with room: %v", reply)
	}
}

func TestReadNameservers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	check(t, os.WriteFile(path, []byte("search corp.test\nnameserver 192.0.2.53\nnameserver name.test\nnameserver 2001:db8::53\n"), 0o600))
	servers, err := readNameservers(path)
	want := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.53:53"), netip.MustParseAddrPort("[2001:db8::53]:53")}
	if err != nil || !slices.Equal(servers, want) {
		t.Errorf("got %v, %v", servers, err)
	}
}
