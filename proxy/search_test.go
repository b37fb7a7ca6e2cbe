package proxy

import (
	"context"
	"crypto/tls"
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

func searchingWorld(t *testing.T, origin string, adjust ...func(*world, *Options)) *world {
	return newWorld(t, origin, append(adjust, func(w *world, o *Options) {
		o.Resolver = underShop{w}
		o.Expand = func(name string) []string {
			if strings.Contains(name, ".") {
				return []string{name, name + ".shop.test"}
			}
			return []string{name + ".none.test", name + ".shop.test", name}
		}
	})...)
}

func TestASearchLeadsToNoDeniedName(t *testing.T) {
	w := searchingWorld(t, tcpOrigin(t, echo))
	w.setRules("web", "db", "!web.shop.test:22", "!db.shop.test")
	open := w.connect("web:7").ping()
	contains(t, w.dial().send(connectTo("web:22")).wantStatus(http.StatusForbidden), "stands for web.shop.test")
	contains(t, w.dial().send(connectTo("db:7")).wantStatus(http.StatusForbidden), "deny rule db.shop.test")
	equal(t, "look-ups", strings.Join(recorded(w, &w.lookups), " "), "web.none.test. web.shop.test. db.none.test.")
	w.setRules("web", "!web.shop.test")
	w.proxy.Recheck()
	equal(t, "an open tunnel after the denial", open.readAll(), "")
}

func TestASearchWidensNoRule(t *testing.T) {
	w := searchingWorld(t, httpOrigin(t, sayHost))
	ask := func(host string) *wire { return w.dial().send(get("http://"+host+"/", host)) }
	w.setRules("*.good.test", "cart.eu", "web")
	ask("cart.eu").wantStatus(http.StatusOK)
	ask("web").wantStatus(http.StatusOK)
	ask("web.").wantStatus(http.StatusBadGateway)
	ask("web.shop.test").wantStatus(http.StatusForbidden)
	ask("data.good.test").wantStatus(http.StatusBadGateway)
	w.setRules("db.shop.test")
	ask("db").wantStatus(http.StatusForbidden) // The host might find db.none.test first.
	equal(t, "look-ups", strings.Join(recorded(w, &w.lookups), " "), "cart.eu. cart.eu.shop.test. web.none.test. web.shop.test. web. data.good.test.")

	w.setRules("db.none.test", "db.shop.test")
	equal(t, "a short name for an allowed one", ask("db").wantStatus(http.StatusOK), "hello db")
	w.setRules("db.none.test", "db.shop.test", "!db")
	ask("db").wantStatus(http.StatusForbidden)
}

// claiming is an Interceptor that answers for one host itself.
type claiming string

func (c claiming) Handling(target policy.Target) (Handling, string) {
	if target.Host.String() == string(c) {
		return Intercept, ""
	}
	return Tunnel, ""
}

func (claiming) Certificate(policy.Host) (*tls.Certificate, error) {
	return new(identity().certificate), nil
}

func (claiming) RoundTrip(request *http.Request, _ policy.Target, _ policy.Via, next http.RoundTripper) (*http.Response, error) {
	if request.URL.Path == "/private" {
		return &http.Response{StatusCode: http.StatusTeapot}, nil
	}
	return next.RoundTrip(request)
}

func TestAShortNameDoesNotGetRoundInterception(t *testing.T) {
	w := searchingWorld(t, httpOrigin(t, sayHost), func(_ *world, o *Options) { o.Interceptor = claiming("web.shop.test") })
	w.setRules("web", "db")
	w.dial().send(get("http://db/private", "db")).wantStatus(http.StatusOK)
	contains(t, w.dial().send(get("http://web/private", "web")).wantStatus(http.StatusForbidden), "use that name")
	w.setRules("web.none.test", "web.shop.test")
	w.dial().send(get("http://web/private", "web")).wantStatus(http.StatusTeapot)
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

// privateResolver has every name lead to one private address.
type privateResolver struct{}

func (privateResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("10.0.0.7")}, nil
}

func TestAPrivateAddressNeedsItsRuleBySearchOrByNumber(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo), func(_ *world, o *Options) {
		o.Resolver, o.Expand = privateResolver{}, func(name string) []string { return []string{name + ".shop.test"} }
	})
	w.setRules("web")
	contains(t, w.wantBlocked("web:7"), "add web:7 to network.allowPrivate")
	w.wantBlocked("10.0.0.7:7")
	allow, private := must(policy.ParseAllowRule("web")), must(policy.ParseAllowRule("web:7"))
	w.rules.Store(policy.Compile(policy.Settings{Allow: []policy.Rule{allow}, Private: []policy.Rule{private}}))
	w.connect("web:7").ping()
	w.connect("10.0.0.7:7").ping()
	w.wantBlocked("10.0.0.7:8")
}
