package proxy

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/policy"
)

// Every name of a world has this address.
const dialledAddress = "203.0.113.9"

func (w *world) wantBlocked(target string) string {
	w.Helper()
	return w.dial().send(connectTo(target)).wantStatus(http.StatusForbidden)
}

func TestADialledAddressCountsAsItsName(t *testing.T) {
	origin := tcpOrigin(t, echo)
	w, neighbour := newWorld(t, origin), newWorld(t, origin)
	w.setRules("allowed.test:7-9")
	w.wantBlocked(dialledAddress + ":7")
	w.connect("allowed.test:7").ping()
	open := w.capture(dialledAddress + ":8").ping()
	w.wantBlocked(dialledAddress + ":10")
	w.wantBlocked("203.0.113.10:7")
	neighbour.wantBlocked(dialledAddress + ":7")
	w.wantEvents("connect 203.0.113.9:7 not_listed", "connect allowed.test:7 allowlist", "transparent allowed.test:8 allowlist",
		"connect 203.0.113.9:10 not_listed", "connect 203.0.113.10:7 not_listed")
	equal(t, "detail", recorded(w, &w.events)[2].Detail, dialledAddress)

	own := hello("allowed.test", 1<<14)
	w.connect(dialledAddress + ":7").send(own).expect(own)
	equal(t, "the answer to another site's hello", w.connect(dialledAddress+":7").send(hello("other.test", 1<<14)).readAll(), "")

	for _, denial := range []string{"!allowed.test:8", "!203.0.113.0/24:8"} {
		w.setRules("allowed.test", denial)
		contains(t, w.wantBlocked(dialledAddress+":8"), "deny rule "+denial[1:])
	}
	w.setRules()
	w.proxy.Recheck()
	equal(t, "an open tunnel once the name's rule is gone", open.readAll(), "")
	w.wantBlocked(dialledAddress + ":7")
}

// movingResolver gives a name other addresses at each look-up.
type movingResolver struct{ *world }

func (m movingResolver) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	record(m.world, &m.lookups, name)
	n := len(recorded(m.world, &m.lookups))
	return []netip.Addr{netip.MustParseAddr(fmt.Sprint("203.0.113.", n)), netip.MustParseAddr(fmt.Sprint("198.51.100.", n)), netip.MustParseAddr("10.0.0.1")}, nil
}

func TestARequestByAddressGoesToThatAddress(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost), func(w *world, o *Options) { o.Resolver = movingResolver{w} })
	w.dial().send(get("http://allowed.test/", "allowed.test")).wantStatus(http.StatusOK)
	equal(t, "plain", w.dial().send(get("http://198.51.100.1/", "198.51.100.1")).wantStatus(http.StatusOK), "hello 198.51.100.1")
	equal(t, "captured", w.capture("198.51.100.1:80").send(get("/", "198.51.100.1")).wantStatus(http.StatusOK), "hello 198.51.100.1")
	w.capture("198.51.100.1:80").send(get("/", "denied.test")).wantStatus(http.StatusForbidden)
	w.wantBlocked("10.0.0.1:80") // The name has it, but may not lead there.
	equal(t, "dials", strings.Join(recorded(w, &w.dials)[:3], " "), "203.0.113.1:80 198.51.100.1:80 198.51.100.1:80")
}

func TestAnAddressDoesNotGetRoundInterception(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost), func(_ *world, o *Options) { o.Interceptor = claiming("allowed.test") })
	for _, name := range []string{"allowed.test", "other.test"} {
		w.dial().send(get("http://"+name+"/", name)).wantStatus(http.StatusOK)
	}
	w.dial().send(get("http://"+dialledAddress+"/private", dialledAddress)).wantStatus(http.StatusTeapot)
	c := w.capture(dialledAddress + ":80")
	equal(t, "the answer", c.send(get("/", dialledAddress)).wantStatus(http.StatusOK), "hello allowed.test")
	c.send(get("/private", dialledAddress)).wantStatus(http.StatusTeapot)
}

func TestAnAddressIsForgottenUnlessItIsInUse(t *testing.T) {
	w := newWorld(t, tcpOrigin(t, echo))
	control := w.connect("allowed.test:7").ping()
	addr := netip.MustParseAddr(dialledAddress)
	w.proxy.dialled.mu.Lock()
	w.proxy.dialled.newer[addr][0].until = time.Now().Add(-time.Second)
	w.proxy.dialled.mu.Unlock()
	_, found := w.proxy.nameAt(addr, 8)
	equal(t, "known while a tunnel is open", found, true)
	control.Close()
	testkit.Eventually(t, "the tunnel ends", w.proxy.flows.isIdle)
	w.wantBlocked(dialledAddress + ":8")
}

func TestDialledAddressesAreBounded(t *testing.T) {
	var d dialledNames
	busy, addr := netip.MustParseAddr(dialledAddress), netip.MustParseAddr("2001:db8::")
	for i := range 5 * maxDialledAddresses {
		addr = addr.Next()
		d.add(&route{target: must(policy.ParseTarget(fmt.Sprintf("n%d.test", i), 7)), addresses: []policy.Address{{IP: addr}, {IP: busy}}})
	}
	if held := len(d.newer) + len(d.older); held > 2*maxDialledAddresses || len(d.at(busy)) != maxNamesOfAddress || len(d.at(addr)) != 1 {
		t.Errorf("%d addresses, and %d names of one", held, len(d.at(busy)))
	}
}
