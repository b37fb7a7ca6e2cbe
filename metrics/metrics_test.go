package metrics

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/egressbox/egressbox/policy"
)

// gather returns each series as "name label label", with a histogram's sum as its value.
func gather(t *testing.T, c *Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "egressbox_")
			for _, label := range series.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = series.GetCounter().GetValue() + series.GetGauge().GetValue() + series.GetHistogram().GetSampleSum()
		}
	}
	return values
}

func expect(t *testing.T, c *Collector, want map[string]float64) {
	t.Helper()
	got := gather(t, c)
	for name, value := range want {
		if actual, exists := got[name]; !exists || actual != value {
			t.Errorf("%s is %v (exists: %v), want %v", name, actual, exists, value)
		}
	}
}

func block(name string, reason policy.Reason) policy.Event {
	host, _ := policy.ParseHost(name) // an invalid name gives the zero Host, as in a real event
	return policy.Event{Via: policy.ViaDNS, Host: host, Verdict: policy.Block(reason)}
}

func TestEachMetric(t *testing.T) {
	c := New("1.2.3")
	c.RecordRepeated(block("Example.com", policy.ReasonDenylist), 3)
	c.Record(block("\xff\n", policy.ReasonInvalidHost))
	c.Record(policy.Event{Via: policy.ViaSOCKS, Verdict: policy.Verdict{Decision: policy.Allowed}})
	c.Record(policy.Event{Via: policy.ViaDNS, Verdict: policy.Verdict{Decision: policy.Deferred, Reason: policy.ReasonNotListed}})
	c.Connections(3)
	c.Connections(-1)
	c.Transferred(10, 20)
	c.Dialed(time.Second / 4)
	c.Sandboxes(1)
	c.Pending(4)
	c.Settled("network", "save", 2*time.Second)
	c.Settled("command", "", time.Minute)
	c.Dropped(7)
	expect(t, c, map[string]float64{
		"blocked_total example.com denylist": 3, "blocked_total other invalid_host": 1, "blocked_total other not_listed": 0,
		"requests_total blocked dns": 4, "requests_total allowed socks": 1, "requests_total deferred dns": 1, "requests_total blocked http": 0,
		"connections_active": 2, "transferred_bytes_total sent": 10, "transferred_bytes_total received": 20, "dial_seconds": .25,
		"sandboxes_active": 1, "approvals_pending": 4, "approvals_total save network": 1, "approvals_total unanswered command": 1,
		"approval_wait_seconds": 62, "events_dropped_total": 7,
	})
}

func TestUnknownValuesMakeNoSeries(t *testing.T) {
	c := New("")
	before := len(gather(t, c))
	c.Record(policy.Event{Via: "\xff", Verdict: policy.Block(policy.ReasonLimit)})
	c.Record(block("", "\xff"))
	c.Settled("\xff", "once", 0)
	c.RecordRepeated(block("example.com", policy.ReasonLimit), -1)
	c.Transferred(-1, -1)
	expect(t, c, map[string]float64{"events_dropped_total": 2, "blocked_total other other": 1})
	if after := len(gather(t, c)); after != before {
		t.Errorf("%d series became %d", before, after)
	}
}

func TestDomainsAreCappedAndIdleOnesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New("")
		before := len(gather(t, c))
		for i := range 20000 {
			c.Record(block(fmt.Sprintf("n%d.example.com", i), policy.ReasonNotListed))
		}
		if added := len(gather(t, c)) - before; added != 2*maxDomains { // a count and a time for each
			t.Errorf("20,000 names added %d series", added)
		}
		time.Sleep(idleAfter / 2)
		c.Record(block("n1.example.com", policy.ReasonNotListed))
		c.Record(block("early.example.com", policy.ReasonNotListed))
		time.Sleep(idleAfter / 2)
		c.Record(block("late.example.com", policy.ReasonNotListed))
		expect(t, c, map[string]float64{
			"blocked_total other not_listed": 19001, "blocked_total n1.example.com not_listed": 2, "blocked_total late.example.com not_listed": 1,
		})
		if added := len(gather(t, c)) - before; added != 2*2 {
			t.Errorf("%d series are left", added)
		}
	})
}

func TestUnlistedDomainsHaveACapOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New("")
		before := len(gather(t, c))
		unlisted := func(name string) policy.Event {
			event := block(name, policy.ReasonOpen)
			event.Decision = policy.Allowed
			return event
		}
		expansion := unlisted("example.com.corp.example")
		expansion.Expansion = true
		c.Record(expansion)
		for i := range 3000 {
			c.Record(unlisted(fmt.Sprintf("n%d.example.com", i)))
		}
		if added := len(gather(t, c)) - before; added != maxDomains {
			t.Errorf("3,000 names added %d series", added)
		}
		mismatch := block("allowed.example.com", policy.ReasonNameMismatch)
		mismatch.Tried = block("tried.example.com", "").Host
		c.Record(mismatch)
		expect(t, c, map[string]float64{
			"unlisted_total n999.example.com": 1, "unlisted_total other": 2000, "blocked_total tried.example.com name_mismatch": 1,
			"last_block_timestamp_seconds tried.example.com name_mismatch": float64(time.Now().Unix()), "last_block_timestamp_seconds other name_mismatch": 0,
		})
		time.Sleep(idleAfter)
		c.Record(unlisted("late.example.com"))
		if added := len(gather(t, c)) - before; added != 1+2 {
			t.Errorf("%d series are left", added)
		}
	})
}
