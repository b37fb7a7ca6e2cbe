package proxy

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func TestTheNameCheckKnowsTheSearchList(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost), func(_ *world, o *Options) { o.Search = []string{"test"} })
	ask := func(host string) *wire { return w.capture("198.18.0.1:80").send(get("/", host)) }
	equal(t, "the short name", ask("allowed").wantStatus(http.StatusOK), "hello allowed")
	contains(t, ask("other").wantStatus(http.StatusForbidden), "it names other")
	w.setRules("allowed.test", "!allowed")
	contains(t, ask("allowed").wantStatus(http.StatusForbidden), "it names allowed")

	w = newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) { o.Search = []string{"test"} })
	short := hello("allowed", 1<<14)
	w.capture("198.18.0.1:443").send(short).expect(short)
	equal(t, "the answer to another name", w.capture("198.18.0.1:443").send(hello("other", 1<<14)).readAll(), "")
}

// underShop is a resolver that knows only the names under shop.test.
type underShop struct{ *world }

func (u underShop) LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error) {
	addrs, err := u.world.LookupNetIP(ctx, network, name)
	if !strings.HasSuffix(name, ".shop.test.") {
		return nil, err
	}
	return addrs, err
}

func TestSearchUpstreamLeadsToNoDeniedName(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), func(w *world, o *Options) {
		o.Search, o.SearchUpstream, o.Resolver = []string{"none.test", "shop.test"}, true, underShop{w}
	})
	w.setRules("web", "db", "!web.shop.test:22", "!db.shop.test")
	w.connect("web:7").ping()
	w.dial().send(connectTo("web:22")).wantStatus(http.StatusForbidden)
	w.dial().send(connectTo("db:7")).wantStatus(http.StatusBadGateway)
	equal(t, "look-ups", strings.Join(recorded(w, &w.lookups), " "), "web. web.none.test. web.shop.test. db. db.none.test.")
}

func TestAnUnknownSyntheticIPv6AddressIsRefused(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) {
		o.Decider = policy.Compile(policy.Settings{Mode: policy.Open})
		o.NameOf = func(addr netip.Addr) (policy.Host, bool) {
			return must(policy.ParseHost("allowed.test")), addr.String() == "2001:2::c612:2"
		}
	})
	w.capture("[2001:2::c612:2]:7").ping()
	equal(t, "the answer", w.capture("[2001:2::c612:3]:7").send("ping\n").readAll(), "")
	equal(t, "dials", strings.Join(recorded(w, &w.dials), " "), "203.0.113.9:7")
}
