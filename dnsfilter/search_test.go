package dnsfilter

import (
	"context"
	"errors"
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

var clusterSearch = []string{"default.svc.cluster.local", "svc.cluster.local", "Cluster.Local."}

// A stub gives the names that a client's resolver tries, in order.
type stub struct {
	isMusl bool // glibc and Go share an order
	ndots  int
}

func (s stub) names(typed string) (names []string) {
	for _, domain := range clusterSearch {
		names = append(names, typed+"."+strings.TrimSuffix(domain, "."))
	}
	switch {
	case strings.Count(typed, ".") < s.ndots:
		return append(names, typed)
	case s.isMusl:
		return []string{typed}
	default:
		return append([]string{typed}, names...)
	}
}

// search returns the name that got an address, if one did.
func (s stub) search(r *rig, typed string) string {
	for _, name := range s.names(typed) {
		reply := r.ask(name, dns.TypeA)
		if r.ask(name, dns.TypeAAAA); reply.Rcode != dns.RcodeNameError {
			return name
		}
	}
	return ""
}

func forEachStub(t *testing.T, test func(*testing.T, stub)) {
	for _, s := range []stub{{false, 1}, {false, 5}, {true, 1}, {true, 5}} {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, s) }) })
	}
}

func clusterRig(t *testing.T) *rig {
	options := Options{Search: clusterSearch}
	options.Decider = policy.Compile(policy.Settings{
		Allow: rules(t, "*.good.test", "web.default.svc.cluster.local", "cart.shop.svc.cluster.local"),
		Deny:  rules(t, "*.bad.test", "db.shop.svc.cluster.local"),
	})
	return newRig(t, options)
}

// wantLookup waits until all that was held has been reported.
func wantLookup(r *rig, wantEvents string, wantAsked ...string) {
	r.t.Helper()
	time.Sleep(searchWindow + holdTime)
	events, asked := r.take()
	var got []string
	for _, event := range events {
		got = append(got, fmt.Sprint(event.Host, " ", event.Decision))
	}
	if strings.Join(got, "; ") != wantEvents || !slices.Equal(asked, wantAsked) {
		r.t.Errorf("reported %q and asked for %q, want %q and %q", got, asked, wantEvents, wantAsked)
	}
}

func TestASearchMakesOneEvent(t *testing.T) {
	forEachStub(t, func(t *testing.T, s stub) {
		r := clusterRig(t)
		for _, each := range []struct {
			typed, found, event string
			isAllowed           bool
		}{
			{"api.good.test", "api.good.test", "api.good.test allowed", true},
			{"web", "web.default.svc.cluster.local", "web.default.svc.cluster.local allowed", true},
			{"cart.shop.svc.cluster.local", "cart.shop.svc.cluster.local", "cart.shop.svc.cluster.local allowed", true},
			{"api.bad.test", "", "api.bad.test blocked", false},
			{"db.shop.svc.cluster.local", "", "db.shop.svc.cluster.local blocked", false},
			{"odd$.test", "", " blocked", false},
			{"new.test", "new.test", "new.test deferred", false},
			{"cache", "cache", "cache deferred", false},
			{"localhost", "localhost", "", false},
		} {
			if found := s.search(r, each.typed); found != each.found {
				t.Errorf("%s was found as %q, want %q", each.typed, found, each.found)
			}
			if each.isAllowed {
				wantLookup(r, each.event, each.found+".")
			} else {
				wantLookup(r, each.event)
			}
		}
	})
}

func TestRefusalsBeforeAnAllowedExpansionAreSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := clusterRig(t)
		stub{ndots: 5}.search(r, "cart.shop")
		wantLookup(r, "cart.shop.svc.cluster.local allowed", "cart.shop.svc.cluster.local.")
	})
}

func TestATypedNameUnderASearchDomainCanRaiseAQuestion(t *testing.T) {
	const typed = "new.shop.svc.cluster.local"
	forEachStub(t, func(t *testing.T, s stub) {
		r := clusterRig(t)
		if s.ndots == 1 { // Nothing tells its first query from an expansion.
			s.search(r, typed)
			wantLookup(r, typed+" blocked")
		}
		if found := s.search(r, typed); found != typed {
			t.Errorf("found %q", found)
		}
		wantLookup(r, typed+" deferred")
	})
}

func TestNoRefusalIsLostToAFloodOrToClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := clusterRig(t)
		const count = 3 * maxSearchNames
		for i := range count {
			r.ask(fmt.Sprintf("n%d.cluster.local", i), dns.TypeA)
		}
		s := &r.searches
		if len(s.held) > maxHeldRefusals || len(s.typed.newer)+len(s.typed.older) > 2*maxSearchNames {
			t.Errorf("it holds %d refusals and %d names", len(s.held), len(s.typed.newer)+len(s.typed.older))
		}
		r.Close()
		if events, asked := r.take(); len(events) != count || len(asked) > 0 {
			t.Errorf("%d events, and it asked for %q", len(events), asked)
		}
	})
}

// onlyNames is a resolver that knows these names.
type onlyNames struct {
	*rig
	names []string
}

func (o onlyNames) LookupNetIP(ctx context.Context, network, name string) ([]netip.Addr, error) {
	addrs, err := o.rig.LookupNetIP(ctx, network, name)
	if !slices.Contains(o.names, name) {
		return nil, err
	}
	return addrs, err
}

func TestTheHostsSearchListIsFollowedWithinTheRules(t *testing.T) {
	r := newRig(t, Options{
		Expand: func(name string) []string {
			if strings.Contains(name, ".") {
				return []string{name, name + ".corp.test"}
			}
			return []string{name + ".corp.test", name}
		},
		Decider: policy.Compile(policy.Settings{
			Allow: rules(t, "cart.shop", "db", "wiki.corp.test", "*.good.test"), Deny: rules(t, "db.corp.test"),
		}),
	})
	r.options.Resolver = onlyNames{r, []string{"cart.shop.corp.test.", "db.corp.test.", "db.", "wiki.corp.test.", "data.good.test.corp.test."}}
	wantReply(t, r.ask("cart.shop", dns.TypeA), "NOERROR 198.18.0.2")
	wantReply(t, r.ask("wiki", dns.TypeA), "NOERROR 198.18.0.3")
	wantReply(t, r.ask("wiki.corp.test", dns.TypeA), "NOERROR 198.18.0.3")
	wantReply(t, r.ask("db", dns.TypeA), "NXDOMAIN Blocked")
	wantReply(t, r.ask("data.good.test", dns.TypeA), "NXDOMAIN")
	if _, asked := r.take(); strings.Join(asked, " ") != "cart.shop. cart.shop.corp.test. wiki.corp.test. data.good.test." {
		t.Errorf("it asked for %q", asked)
	}
}

func TestAnUpstreamProxyDoesNotEndASearchTooSoon(t *testing.T) {
	r := newRig(t, Options{
		Search: []string{"corp.test"}, Decider: policy.Compile(policy.Settings{Mode: policy.Open}),
		Proxied: func(policy.Host) bool { return true },
	})
	r.options.Resolver = onlyNames{rig: r}
	wantReply(t, r.ask("example.test.corp.test", dns.TypeA), "NXDOMAIN")
	wantReply(t, r.ask("example.test", dns.TypeA), "NOERROR 198.18.0.2")
	wantReply(t, r.ask("git.corp.test", dns.TypeA), "NOERROR 198.18.0.3")
}

func TestAClientWithOnlyIPv6(t *testing.T) {
	r := newRig(t, Options{IPv6: true})
	wantReply(t, r.ask("a.good.test", dns.TypeA), "NOERROR")
	wantReply(t, r.ask("a.good.test", dns.TypeAAAA), "NOERROR 2001:2::c612:2")
	wantReply(t, r.ask("a.bad.test", dns.TypeAAAA), "NXDOMAIN Blocked")
	for addr, want := range map[string]string{
		"2001:2::c612:2": "NOERROR a.good.test.", "2001:2::c612:1": "NOERROR " + policy.HostAlias + ".",
		"2001:2::c612:3": "NXDOMAIN", "2001:2::7f00:1": "NXDOMAIN", "2001:db8::c612:2": "NXDOMAIN",
	} {
		reversed, err := dns.ReverseAddr(addr)
		check(t, err)
		wantReply(t, r.ask(strings.TrimSuffix(reversed, "."), dns.TypePTR), want)
	}
}

// oneName is a table with room for one name.
type oneName struct{ host policy.Host }

func (o *oneName) Assign(host policy.Host, _ bool) (netip.Addr, error) {
	if o.host.IsValid() && o.host != host {
		return netip.Addr{}, errors.New("the table is full")
	}
	o.host = host
	return netip.MustParseAddr("198.19.7.7"), nil
}

func (o *oneName) HostAt(addr netip.Addr) (policy.Host, bool) {
	return o.host, addr.String() == "198.19.7.7"
}

func TestAnOutsideTableOfNames(t *testing.T) {
	r := newRig(t, Options{Names: new(oneName)})
	wantReply(t, r.ask("a.good.test", dns.TypeA), "NOERROR 198.19.7.7")
	wantReply(t, r.ask("7.7.19.198.in-addr.arpa", dns.TypePTR), "NOERROR a.good.test.")
	wantReply(t, r.ask("b.good.test", dns.TypeA), "REFUSED Prohibited")
	if events, _ := r.take(); events[1].Reason != policy.ReasonLimit || events[1].Detail != "the table is full" {
		t.Errorf("%+v", events)
	}
}

func TestOnlyARefusedSearchPaysForItsProgram(t *testing.T) {
	forEachStub(t, func(t *testing.T, s stub) {
		r, searches := clusterRig(t), 0
		r.options.Program = func(policy.Origin) *policy.Process {
			searches++
			return &policy.Process{Name: "psql"}
		}
		if s.search(r, "api.good.test"); searches > 0 {
			t.Errorf("an allowed name cost %d searches", searches)
		}
		r.take()
		r.ask("db.shop.svc.cluster.local", dns.TypeA)
		time.Sleep(searchWindow + holdTime)
		if events, _ := r.take(); len(events) != 1 || events[0].Process == nil {
			t.Errorf("got %+v", events)
		}
	})
}
