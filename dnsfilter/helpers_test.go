package dnsfilter

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/egressbox/egressbox/policy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a filter with a stand-in resolver. Names under good.test are allowed,
// as is exact.test; those under bad.test are denied; the rest are undecided.
type rig struct {
	*Filter
	t      testing.TB
	mu     sync.Mutex
	events []policy.Event
	asked  []string
}

func newRig(t testing.TB, options Options) *rig {
	r := &rig{t: t}
	if options.Decider == nil {
		options.Decider = policy.Compile(policy.Settings{
			Allow: rules(t, "*.good.test", "exact.test:5432", "203.0.113.7"),
			Deny:  rules(t, "*.bad.test", "_ldap._tcp.exact.test", "203.0.113.8"),
		})
	}
	options.Resolver = r
	options.Report = func(event policy.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, event)
	}
	r.Filter = New(options)
	t.Cleanup(func() { r.Close() })
	return r
}

func rules(t testing.TB, texts ...string) []policy.Rule {
	var parsed []policy.Rule
	for _, text := range texts {
		rule, err := policy.ParseDenyRule(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, rule)
	}
	return parsed
}

func (r *rig) LookupNetIP(ctx context.Context, _, name string) ([]netip.Addr, error) {
	r.mu.Lock()
	r.asked = append(r.asked, name)
	r.mu.Unlock()
	switch {
	case strings.HasPrefix(name, "missing"):
		return nil, &net.DNSError{IsNotFound: true}
	case strings.HasPrefix(name, "broken"):
		return nil, errors.New("a detail of the host")
	case strings.HasPrefix(name, "fault"):
		panic("on purpose")
	case strings.HasPrefix(name, "slow"):
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
}

// take returns the events and the resolver's look-ups since the last call.
func (r *rig) take() ([]policy.Event, []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	events, asked := slices.Clone(r.events), slices.Clone(r.asked)
	r.events, r.asked = nil, nil
	return events, asked
}

func question(name string, qtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(name+".", qtype).SetEdns0(ednsSize, false)
}

// respond takes a packet through the filter with no socket.
func (r *rig) respond(packet []byte) []byte {
	query := parseQuery(packet)
	if query == nil {
		return nil
	}
	result, lookUp := r.answer(query)
	if lookUp != nil {
		result = lookUp()
	}
	return r.reportAndPack(query, result, policy.Origin{}, udpSize(query))
}

func (r *rig) send(query *dns.Msg) *dns.Msg {
	r.t.Helper()
	packet, err := query.Pack()
	check(r.t, err)
	reply := new(dns.Msg)
	check(r.t, reply.Unpack(r.respond(packet)))
	return reply
}

func (r *rig) ask(name string, qtype uint16) *dns.Msg { return r.send(question(name, qtype)) }

// summary is the code, the records' data and the extended error's name.
func summary(reply *dns.Msg) string {
	parts := []string{dns.RcodeToString[reply.Rcode]}
	for _, record := range reply.Answer {
		parts = append(parts, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	if edns := reply.IsEdns0(); edns != nil {
		for _, option := range edns.Option {
			parts = append(parts, dns.ExtendedErrorCodeToString[option.(*dns.EDNS0_EDE).InfoCode])
		}
	}
	return strings.Join(parts, " ")
}

func wantReply(t testing.TB, reply *dns.Msg, want string) {
	t.Helper()
	if got := summary(reply); got != want {
		t.Errorf("%v: got %q, want %q", reply.Question, got, want)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listen opens UDP and TCP on one loopback port.
func listen(t testing.TB) (net.PacketConn, net.Listener) {
	for range 20 {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		if udp, err := net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			return udp, tcp
		}
		tcp.Close()
	}
	t.Fatal("no port is free for both UDP and TCP")
	return nil, nil
}
