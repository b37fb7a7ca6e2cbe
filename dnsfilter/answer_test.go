package dnsfilter

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/policy"
)

func TestAnswers(t *testing.T) {
	const invalid = "blocked invalid_host"
	for _, c := range []struct {
		name                   string
		qtype                  uint16
		reply, event, resolved string
	}{
		{"a.good.test", dns.TypeA, "NOERROR 198.18.0.2", "allowed allowlist", "a.good.test."},
		{"A.GooD.test", dns.TypeA, "NOERROR 198.18.0.2", "allowed allowlist", "a.good.test."},
		{"exact.test", dns.TypeA, "NOERROR 198.18.0.2", "allowed allowlist", "exact.test."},
		{"a.good.test", dns.TypeAAAA, "NOERROR", "allowed allowlist", "a.good.test."},
		{"a.good.test", dns.TypeHTTPS, "NOERROR", "allowed allowlist", ""},
		{"_8443._https.exact.test", dns.TypeHTTPS, "NOERROR", "allowed allowlist", ""},
		{"_8443._https.exact.test", dns.TypeA, "NOERROR 198.18.0.2", "deferred not_listed", ""},
		{"_data._https.exact.test", dns.TypeHTTPS, "NOERROR", "deferred not_listed", ""},
		{"_8443._https.a.bad.test", dns.TypeHTTPS, "NXDOMAIN Blocked", "blocked denylist", ""},
		{"a.good.test", dns.TypeSVCB, "NOERROR", "allowed allowlist", ""},
		{"a.good.test", dns.TypeANY, "NOERROR", "allowed allowlist", ""},
		{"missing.good.test", dns.TypeA, "NXDOMAIN", "allowed allowlist", "missing.good.test."},
		{"missing.good.test", dns.TypeAAAA, "NXDOMAIN", "allowed allowlist", "missing.good.test."},
		{"broken.good.test", dns.TypeA, "SERVFAIL Network Error", "allowed allowlist", "broken.good.test."},
		{"missing.proxied.good.test", dns.TypeA, "NOERROR 198.18.0.2", "allowed allowlist", ""},
		{"other.test", dns.TypeA, "NOERROR 198.18.0.2", "deferred not_listed", ""},
		{"a.notgood.test", dns.TypeAAAA, "NOERROR", "deferred not_listed", ""},
		{"other.test", dns.TypeTXT, "NOERROR Filtered", "deferred not_listed", ""},
		{"a.bad.test", dns.TypeA, "NXDOMAIN Blocked", "blocked denylist", ""},
		{"a.bad.test", dns.TypeMX, "NXDOMAIN Blocked", "blocked denylist", ""},
		{"proxied.bad.test", dns.TypeA, "NXDOMAIN Blocked", "blocked denylist", ""},
		{`a\.good.test`, dns.TypeA, "NXDOMAIN Blocked", invalid, ""},
		{`a\000.good.test`, dns.TypeA, "NXDOMAIN Blocked", invalid, ""},
		{`\195\188.good.test`, dns.TypeA, "NXDOMAIN Blocked", invalid, ""},
		{`exact.test\.`, dns.TypeA, "NXDOMAIN Blocked", invalid, ""},
		{"127.1", dns.TypeA, "NXDOMAIN Blocked", invalid, ""},
		{"203.0.113.7", dns.TypeA, "NOERROR 203.0.113.7", "allowed allowlist", ""},
		{"203.0.113.7", dns.TypeTXT, "NOERROR", "allowed allowlist", ""},
		{"203.0.113.8", dns.TypeA, "NXDOMAIN Blocked", "blocked denylist", ""},
		{"localhost", dns.TypeA, "NOERROR 127.0.0.1", "", ""},
		{"app.LOCALHOST", dns.TypeAAAA, "NOERROR ::1", "", ""},
		{"app.localhost", dns.TypeTXT, "NOERROR", "", ""},
		{policy.HostAlias, dns.TypeA, "NOERROR 198.18.0.1", "deferred not_listed", ""},
		{"1.0.0.127.in-addr.arpa", dns.TypePTR, "NOERROR localhost.", "", ""},
		{"1.0.18.198.in-addr.arpa", dns.TypePTR, "NOERROR " + policy.HostAlias + ".", "", ""},
		{"7.113.0.203.in-addr.arpa", dns.TypePTR, "NXDOMAIN", "", ""},
		{"8.b.d.0.1.0.0.2.ip6.arpa", dns.TypePTR, "NXDOMAIN", "", ""},
		{"", dns.TypeNS, "NOERROR", "", ""},
	} {
		t.Run(c.name+" "+dns.Type(c.qtype).String(), func(t *testing.T) {
			r := newRig(t, Options{Proxied: func(host policy.Host) bool { return strings.Contains(host.String(), "proxied") }})
			wantReply(t, r.ask(c.name, c.qtype), c.reply)
			events, asked := r.take()
			var got string
			for _, event := range events {
				got += fmt.Sprint(event.Decision, " ", event.Reason)
				if event.Via != policy.ViaDNS || event.Port != 0 || event.Time.IsZero() {
					t.Errorf("event %+v", event)
				}
			}
			if got != c.event || strings.Join(asked, " ") != c.resolved {
				t.Errorf("event %q and look-ups %q, want %q and %q", got, asked, c.event, c.resolved)
			}
		})
	}
}

type silentDecider struct{ policy.Decider }

func (silentDecider) Check(policy.Target) policy.Verdict { return policy.Verdict{} }

func TestMissingPartsRefuse(t *testing.T) {
	for _, r := range []*rig{{Filter: New(Options{}), t: t}, newRig(t, Options{Decider: silentDecider{}})} {
		wantReply(t, r.ask("a.good.test", dns.TypeA), "NXDOMAIN Blocked")
		wantReply(t, r.ask(policy.HostAlias, dns.TypeA), "NXDOMAIN Blocked")
	}
}

func TestMalformedQueries(t *testing.T) {
	r := newRig(t, Options{})
	for rcode, spoil := range map[int]func(*dns.Msg){
		dns.RcodeNotImplemented: func(m *dns.Msg) { m.Opcode = dns.OpcodeNotify },
		dns.RcodeFormatError:    func(m *dns.Msg) { m.Question = append(m.Question, m.Question...) },
		dns.RcodeBadVers:        func(m *dns.Msg) { m.IsEdns0().SetVersion(1) },
		dns.RcodeRefused:        func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
	} {
		query := question("a.good.test", dns.TypeA)
		spoil(query)
		if reply := r.send(query); reply.Rcode != rcode || reply.Id != query.Id {
			t.Errorf("want code %d, got %v", rcode, reply)
		}
	}
	if _, asked := r.take(); len(asked) > 0 {
		t.Errorf("looked up %q", asked)
	}
}

func TestAddressesMapBack(t *testing.T) {
	r := newRig(t, Options{})
	wantReply(t, r.ask("a.good.test", dns.TypeA), "NOERROR 198.18.0.2")
	wantReply(t, r.ask("other.test", dns.TypeA), "NOERROR 198.18.0.3")
	wantReply(t, r.ask("A.good.test", dns.TypeA), "NOERROR 198.18.0.2")
	wantReply(t, r.ask("3.0.18.198.in-addr.arpa", dns.TypePTR), "NOERROR other.test.")
	for addr, want := range map[string]string{
		"198.18.0.1": "localhost", "198.18.0.2": "a.good.test", "::ffff:198.18.0.3": "other.test",
		"198.18.0.0": "", "198.18.0.4": "", "198.20.0.2": "", "199.18.0.2": "", "2001:db8::2": "",
	} {
		if host, ok := r.NameOf(netip.MustParseAddr(addr)); host.String() != want || ok != (want != "") {
			t.Errorf("NameOf(%s) = %v, %v; want %q", addr, host, ok, want)
		}
	}
}

func TestNameQuotasAreSeparate(t *testing.T) {
	r := newRig(t, Options{})
	pool := netip.MustParsePrefix("198.18.0.0/15")
	fill := func(count int, allowed bool) {
		for i := range count {
			host, _ := policy.ParseHost(fmt.Sprintf("n%d.%t.test", i, allowed))
			addr, err := r.options.Names.Assign(host, allowed)
			if back, _ := r.NameOf(addr); err != nil || back != host || !pool.Contains(addr) {
				t.Fatalf("%v got %v, which is %v: %v", host, addr, back, err)
			}
		}
	}
	fill(maxDeferredNames, false)
	wantReply(t, r.ask("other.test", dns.TypeA), "REFUSED Prohibited")
	if events, _ := r.take(); len(events) != 1 || events[0].Verdict != policy.Block(policy.ReasonLimit) {
		t.Errorf("events %+v", events)
	}
	first := summary(r.ask("a.good.test", dns.TypeA))
	if !strings.HasPrefix(first, "NOERROR 198.18.") {
		t.Errorf("after the flood an allowed name got %s", first)
	}
	fill(maxAllowedNames-1, true)
	wantReply(t, r.ask("b.good.test", dns.TypeA), "REFUSED Prohibited")
	wantReply(t, r.ask("a.good.test", dns.TypeA), first)
	wantReply(t, r.ask("n0.false.test", dns.TypeA), "NOERROR 198.18.0.2")
}

func TestOneEventForEachLookUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		for _, c := range []struct {
			types  []uint16
			events int
		}{
			{[]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeHTTPS}, 1},
			{[]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeAAAA, dns.TypeA}, 2},
			{[]uint16{dns.TypeA, dns.TypeA}, 2},
			{[]uint16{dns.TypeA, dns.TypeA, dns.TypeAAAA, dns.TypeAAAA}, 2},
			{[]uint16{dns.TypeAAAA}, 1},
		} {
			for _, qtype := range c.types {
				r.ask("a.bad.test", qtype)
			}
			if events, _ := r.take(); len(events) != c.events {
				t.Errorf("types %v made %d events, want %d", c.types, len(events), c.events)
			}
			time.Sleep(lookupWindow)
		}
	})
}

func TestExistenceIsCachedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		for _, c := range []struct {
			after time.Duration
			want  []string
		}{
			{0, []string{"a.good.test.", "missing.good.test.", "broken.good.test."}},
			{0, []string{"broken.good.test."}},
			{missingFor, []string{"missing.good.test.", "broken.good.test."}},
			{existsFor, []string{"a.good.test.", "missing.good.test.", "broken.good.test."}},
		} {
			time.Sleep(c.after)
			for _, label := range []string{"a", "missing", "broken"} {
				r.ask(label+".good.test", dns.TypeA)
			}
			if _, asked := r.take(); !slices.Equal(asked, c.want) {
				t.Errorf("after %v looked up %q, want %q", c.after, asked, c.want)
			}
		}
	})
}

func TestLookUpsInFlightAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Options{})
		r.ask("known.good.test", dns.TypeA)
		for range maxLookups {
			go func() { wantReply(t, r.ask("slow.good.test", dns.TypeA), "SERVFAIL Network Error") }()
		}
		synctest.Wait()
		wantReply(t, r.ask("new.good.test", dns.TypeA), "REFUSED Prohibited")
		wantReply(t, r.ask("known.good.test", dns.TypeA), "NOERROR 198.18.0.2")
		if events, asked := r.take(); len(asked) != 2 || events[1].Reason != policy.ReasonLimit {
			t.Errorf("look-ups %q, events %+v", asked, events)
		}
		time.Sleep(lookupTimeout + time.Second)
		wantReply(t, r.ask("new.good.test", dns.TypeA), "NOERROR 198.18.0.3")
	})
}

func FuzzQuery(f *testing.F) {
	for _, name := range []string{"a.good.test", `a\.good.test`, "_ldap._tcp.a.bad.test", "2.0.18.198.in-addr.arpa", "localhost"} {
		packet, _ := question(name, dns.TypeA).Pack()
		f.Add(packet)
		f.Add(packet[:headerSize])
		f.Add(packet[:len(packet)-3])
	}
	// An address that cannot be dialled keeps forwarded types off the network.
	nowhere := []netip.AddrPort{{}}
	f.Fuzz(func(t *testing.T, packet []byte) {
		r := newRig(t, Options{Nameservers: nowhere})
		if answer := r.respond(packet); answer != nil {
			var reply dns.Msg
			if err := reply.Unpack(answer); err != nil || !reply.Response || !slices.Equal(answer[:2], packet[:2]) {
				t.Errorf("reply %x: %v", answer, err)
			}
		}
		events, asked := r.take()
		for _, name := range asked {
			if name != "exact.test." && !strings.HasSuffix(name, ".good.test.") || strings.Contains(name, `\`) {
				t.Errorf("looked up %q", name)
			}
		}
		for _, event := range events {
			if strings.ContainsFunc(event.Detail, func(c rune) bool { return c < ' ' || c > '~' }) {
				t.Errorf("detail %q", event.Detail)
			}
		}
	})
}
