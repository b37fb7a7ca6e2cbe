package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/policy"
)

func blockOf(target string, reason policy.Reason, detail string) policy.Event {
	parsed, _ := policy.ParseTarget(target, 0) // an invalid host is the zero target
	return policy.Event{Host: parsed.Host, Port: parsed.Port, Verdict: policy.Block(reason), Detail: detail}
}

func TestABlockOffersTheRuleThatWouldLiftIt(t *testing.T) {
	const private = policy.ReasonPrivateAddress
	mismatch := blockOf("a.test:443", policy.ReasonNameMismatch, "it names b.test, which is not allowed")
	mismatch.Tried = blockOf("b.test", "", "").Host
	for event, ending := range map[policy.Event]string{
		blockOf("a.test:443", policy.ReasonNotListed, ""):      "allow it with --allow a.test, or for good with: egressbox allow a.test",
		blockOf("[2001:db8::1]:22", policy.ReasonDeclined, ""): "egressbox allow '[2001:db8::1]:22'",
		blockOf("a.test:5432", private, "10.1.2.3"):            "list it in network.allowPrivate, or add --allow 10.1.2.3:5432",
		blockOf("a.test:80", private, "127.0.0.1"):             "a local address; if you mean it, add --allow localhost:80",
		blockOf("a.test:80", private, "192.0.2.1"):             "a local address; if you mean it, add --allow 192.0.2.1",
		blockOf("a.test:80", private, "0.0.0.0"):               "no rule can allow that address",
		blockOf("224.0.0.1:80", private, ""):                   "no rule can allow that address",
		blockOf("10.1.2.3:443", private, ""):                   "a rule of its own: add --allow 10.1.2.3",
		blockOf("169.254.1.1:80", private, ""):                 "cloud credentials; if you mean it, add --allow 169.254.1.1",

		blockOf("a.test:123", policy.ReasonNotTCP, ""): "no rule can allow UDP",
		mismatch: "egressbox allow b.test",
		blockOf("a.test:443", policy.ReasonNameMismatch, "it names an invalid host"): "own destination",
	} {
		if got := describeBlock(event, eventRemedy(event)); !strings.HasSuffix(got, ending) {
			t.Errorf("%q does not end in %q", got, ending)
		}
	}
}

func TestAProgramsNameCannotPassForARemedy(t *testing.T) {
	event := blockOf("a.test:443", policy.ReasonNotListed, "")
	for name, want := range map[string]string{"": "", "curl": " from curl", "x; add --allow b.test": ` from "x; add --allow b.test"`} {
		event.Program = name
		if got := describeBlock(event, "remedy"); got != "blocked a.test:443 (not_listed)"+want+"; remedy" {
			t.Errorf("got %q", got)
		}
	}
}

func TestEachBlockedHostGetsOneLineUpToALimit(t *testing.T) {
	var lines []string
	n := newNotices(func(line string) { lines = append(lines, line) }, Reporting{Verbose: true})
	flood := func(decision policy.Decision) {
		for i := range 2 * maxEventNotices {
			event := blockOf(fmt.Sprintf("host%d.test:80", i), policy.ReasonNotListed, "")
			event.Decision = decision
			n.observe(event)
		}
		n.queue.Flush(t.Context(), time.Minute)
	}
	flood(policy.Allowed)
	if len(lines) != maxEventNotices+1 || n.sawBlock() {
		t.Fatalf("allowed hosts gave %d lines, and sawBlock is %t", len(lines), n.sawBlock())
	}
	lines = nil
	for _, target := range []string{"a.test", "a.test:80", "a.test:443", "localhost:1", "localhost:2", "localhost:2"} {
		n.observe(blockOf(target, policy.ReasonNotListed, ""))
	}
	if n.queue.Flush(t.Context(), time.Minute); len(lines) != 3 || !n.sawBlock() {
		t.Fatalf("one host and two local ports gave %q", lines)
	}
	flood(policy.Blocked)
	if len(lines) != maxEventNotices+1 || !strings.HasSuffix(lines[maxEventNotices], "egressbox log --blocked") {
		t.Errorf("a flood gave %d lines, ending in %q", len(lines), lines[len(lines)-1])
	}
}
