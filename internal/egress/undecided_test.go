package egress

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

func TestDeferredEventsBecomeBlocksUnlessAConnectionComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule, _ := policy.ParseAllowRule("*.listed.test")
		var mu sync.Mutex
		var blocks []string
		u := newUndecided(policy.Compile(policy.Settings{Allow: []policy.Rule{rule}}).Check, func(_ uint64, event policy.Event, _ policy.Origin) proxy.Meter {
			mu.Lock()
			defer mu.Unlock()
			blocks = append(blocks, fmt.Sprint(event.Decision, " ", event.Target()))
			return nil
		})
		see := func(via policy.Via, text string, decision policy.Decision, reason policy.Reason) policy.Host {
			target, _ := policy.ParseTarget(text, 0)
			u.observe(0, policy.Event{Via: via, Host: target.Host, Port: target.Port, Verdict: policy.Verdict{Decision: decision, Reason: reason}}, policy.Origin{})
			return target.Host
		}
		lookUp := func(name string) policy.Host {
			return see(policy.ViaDNS, name, policy.Deferred, policy.ReasonNotListed)
		}
		after := func(wait time.Duration, want ...string) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(blocks, want) {
				t.Errorf("got %q, want %q", blocks, want)
			}
			blocks = nil
		}

		lookUp("idle.test")
		lookUp("since.listed.test")
		lookUp("denied.test")
		see(policy.ViaTransparent, "denied.test:22", policy.Blocked, policy.ReasonDenylist)
		answered := u.ask(lookUp("slow.test"))
		see(policy.ViaConnect, "browsed.listed.test:443", policy.Allowed, policy.ReasonAllowlist)
		see(policy.ViaUDP, "browsed.listed.test:443", policy.Deferred, policy.ReasonNotTCP)
		after(connectionWait / 2)
		lookUp("slow.test")
		see(policy.ViaUDP, "h3.listed.test:443", policy.Deferred, policy.ReasonNotTCP)
		after(connectionWait/2, "blocked idle.test")
		after(connectionWait/2, "blocked h3.listed.test:443")
		after(time.Hour)
		answered()
		see(policy.ViaTransparent, "slow.test:443", policy.Allowed, policy.ReasonApproved)
		lookUp("slow.test")
		after(time.Hour)

		var rest []string
		for i := range maxUndecided + 1 {
			rest = append(rest, "blocked "+lookUp(fmt.Sprintf("n%d.test", i)).String())
		}
		after(0, rest[0])
		u.close()
		lookUp("last.test")
		after(0, append(rest[1:], "blocked last.test")...)
		if len(u.hosts)+len(u.asking) > 0 {
			t.Errorf("left over: %v, %v", u.hosts, u.asking)
		}
	})
}
