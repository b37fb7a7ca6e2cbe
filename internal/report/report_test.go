package report

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/policy"
)

func eventOf(target string, decision policy.Decision) policy.Event {
	parsed, _ := policy.ParseTarget(target, 0) // an invalid host is the zero target
	event := policy.Event{Host: parsed.Host, Port: parsed.Port, Verdict: policy.Block(policy.ReasonNotListed)}
	event.Decision = decision
	return event
}

func TestTallySumsByTarget(t *testing.T) {
	var tally Tally
	for _, target := range []string{"b.test:443", "a.test:443", "a.test:443"} {
		tally.Observe(eventOf(target, policy.Allowed)).Transferred(1, 10)
	}
	tally.Observe(eventOf("lookup.test", policy.Allowed))
	for _, target := range []string{"c.test:80", "c.test", "c.test:80"} {
		tally.Observe(eventOf(target, policy.Blocked))
	}
	tally.Notice("\x1b[2J")
	got, err := json.Marshal(Report{Run: "id", Status: 1}.With(&tally))
	const want = `{"v":1,"run":"id","name":"","status":1,` +
		`"allowed":[{"host":"a.test","port":443,"count":2,"sent":2,"received":20},{"host":"b.test","port":443,"count":1,"sent":1,"received":10}],` +
		`"blocked":[{"host":"c.test","port":0,"reason":"not_listed","count":1},{"host":"c.test","port":80,"reason":"not_listed","count":2}],` +
		`"notices":["\\x1b[2J"]}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestARowNamesAFewProgramsAndASummaryNoArguments(t *testing.T) {
	var tally Tally
	for host := range maxPrograms {
		for i := range 4 * maxProgramsInRow {
			event := eventOf(fmt.Sprintf("h%03d.test:443", host), policy.Blocked)
			event.Process = &policy.Process{PID: i, Name: "a|`b", Command: []string{"curl", fmt.Sprint("secret", i/2)}}
			tally.Observe(event)
		}
	}
	report := Report{}.With(&tally)
	first, last := report.Blocked[0], report.Blocked[maxPrograms/maxProgramsInRow]
	if len(first.Programs) != maxProgramsInRow || first.Programs[1].Command[1] != "secret1" || last.Programs != nil || last.Count != first.Count {
		t.Errorf("the rows are %v and %v", first, last)
	}
	if page := report.Markdown(); strings.Contains(page, "secret") || !strings.Contains(page, "| `a\\x7c\\x60b` |") {
		t.Errorf("the summary starts %.400s", page)
	}
}

func TestPastALimitAReportIsIncomplete(t *testing.T) {
	for name, c := range map[string]struct {
		most int
		add  func(*Tally, int)
	}{
		"allowed": {maxRows, func(t *Tally, i int) { t.Observe(eventOf(fmt.Sprintf("h%d.test:1", i), policy.Allowed)) }},
		"blocked": {maxRows, func(t *Tally, i int) { t.Observe(eventOf(fmt.Sprintf("h%d.test:1", i), policy.Blocked)) }},
		"notices": {maxNotices, func(t *Tally, _ int) { t.Notice(strings.Repeat("x", maxNotice)) }},
	} {
		var tally Tally
		for i := range c.most {
			c.add(&tally, i)
		}
		if tally.incomplete {
			t.Errorf("%s: incomplete at the limit", name)
		}
		c.add(&tally, c.most)
		if r := (Report{}).With(&tally); !r.Incomplete || len(r.Allowed)+len(r.Blocked)+len(r.Notices) != c.most {
			t.Errorf("%s: the limit does not hold, or is not told", name)
		}
	}
}

func TestSettleWaitsForOpenConnections(t *testing.T) {
	var tally Tally
	meter := tally.Observe(eventOf("a.test:443", policy.Allowed))
	meter.Connections(1)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	tally.Settle(over)
	go func() {
		meter.Transferred(5, 0)
		meter.Connections(-1)
	}()
	if tally.Settle(t.Context()); (Report{}).With(&tally).Allowed[0].Sent != 5 {
		t.Error("the last bytes are missing")
	}
}

func TestTheLargestSummaryFitsAJobsPage(t *testing.T) {
	var tally Tally
	long := strings.Repeat(strings.Repeat("a", 60)+".", 4)
	for i := range 2 * maxShownRows {
		target := fmt.Sprintf("%sh%d:443", long, i)
		tally.Observe(eventOf(target, policy.Allowed))
		blocked := eventOf(target, policy.Blocked)
		blocked.Explanation = strings.Repeat("|`", 150)
		tally.Observe(blocked)
		tally.Notice(strings.Repeat("`\x00", maxNotice))
	}
	page := Report{Error: strings.Repeat("`", 1<<20)}.With(&tally).Markdown()
	if len(page) > 1<<20 || strings.Count(page, "200 more are left out") != 2 || !strings.Contains(page, "incomplete") || !strings.Contains(page, `: \x7c\x60`) {
		t.Errorf("the page has %d bytes, and starts %.200q", len(page), page)
	}
}

func FuzzSummary(f *testing.F) {
	f.Add("`<img src=x>`\n# @all [a](b) | \\")
	f.Add("")
	markupOf := func(text string) (markup string) {
		page := Report{Name: "n" + text, Error: "e" + text, Notices: []string{text}}.Markdown()
		for i, part := range strings.Split(page, "`") {
			if i%2 == 0 || part == "" || strings.ContainsAny(part, "\r\n") {
				markup += "{" + part + "}"
			}
		}
		return markup
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := markupOf(text); got != markupOf("plain") {
			t.Errorf("the text has left its code span: %q", got)
		}
	})
}
