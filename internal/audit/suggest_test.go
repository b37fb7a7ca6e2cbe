package audit

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/policy"
)

type shownSuggestion struct{ text, json, notes string }

func suggested(t *testing.T, dir string, selection Selection) shownSuggestion {
	t.Helper()
	s, err := Suggest(dir, selection)
	must(t, err)
	var text, plain strings.Builder
	must(t, errors.Join(s.WriteText(&text), s.WriteJSON(&plain)))
	return shownSuggestion{text.String(), strings.TrimSuffix(plain.String(), "\n"), strings.Join(append(s.Notes, ""), "\n")}
}

// wantNotes takes a part of each note.
func (s shownSuggestion) wantNotes(t *testing.T, parts ...string) {
	t.Helper()
	contains(t, s.notes, parts...)
	if strings.Count(s.notes, "\n") != len(parts) {
		t.Errorf("want %d notes, got:\n%s", len(parts), s.notes)
	}
}

func (s shownSuggestion) wantNetwork(t *testing.T, keys string) {
	t.Helper()
	if want := `{"network":{` + keys + `}}`; s.json != want {
		t.Errorf("got %s, want %s", s.json, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func refusal(target string, reason policy.Reason, detail string) policy.Event {
	e := event("last", target, policy.Blocked, reason)
	e.Detail = detail
	return e
}

func TestSuggest(t *testing.T) {
	dir := t.TempDir()
	if _, err := Suggest(dir, Selection{}); !errors.Is(err, errEmpty) {
		t.Errorf("with no log: %v", err)
	}
	denied := refusal("denied.example.com:443", policy.ReasonDenylist, "")
	denied.Rule, denied.Source = "denied.example.com", "sandbox.json:3"
	write(dir, 1, allowed("last", "used.example.com:443"), step("earlier", "", time.Hour))
	write(dir, 1,
		blocked("last", "used.example.com:80"),
		blocked("last", "looked-up.example.com"),
		event("last", "db.example.com", policy.Deferred, policy.ReasonNotListed),
		refusal("db.example.com:5432", policy.ReasonTimeout, ""),
		blocked("last", "localhost:80"),
		blocked("last", "[2001:db8::1]:22"),
		denied, denied,
		event("last", "declined.example.com", policy.Deferred, policy.ReasonNotListed),
		refusal("declined.example.com:443", policy.ReasonDeclined, ""),
		refusal("used.example.com:443", policy.ReasonNameMismatch, "it names other.example.com"),
		refusal("inner.example.com:443", policy.ReasonPrivateAddress, ""),
		refusal("busy.example.com:443", policy.ReasonLimit, ""),
		refusal("new.example.com:443", "from_the_future", ""),
		refusal("", policy.ReasonInvalidHost, "a\n  b\x1b[2J"))
	got := suggested(t, dir, Selection{})
	got.wantNetwork(t, `"allowedDomains":["[2001:db8::1]:22","db.example.com:5432","localhost:80","looked-up.example.com","used.example.com"]`)
	const want = `// What run last asked for. The command chose these names: keep only those you trust.
{
  "network": {
    "allowedDomains": [
      "[2001:db8::1]:22", // was not allowed
      "db.example.com:5432", // was not allowed
      "localhost:80", // was not allowed
      "looked-up.example.com", // was not allowed
      "used.example.com",
    ],
  },
}
`
	if got.text != want {
		t.Errorf("got %s", got.text)
	}
	got.wantNotes(t,
		"left out denied.example.com:443 (denylist): denied by the rule denied.example.com (sandbox.json:3)",
		"left out declined.example.com:443 (declined)",
		"used.example.com:443 is in the list, but was also blocked (name_mismatch: it names other.example.com)",
		"left out inner.example.com:443 (private_address): the log does not have the address",
		"left out busy.example.com:443 (limit)",
		"left out new.example.com:443 (from_the_future)",
		`left out a request (invalid_host: a\n  b\x1b[2J)`)
}

func TestOnlyANameWithAPrivateAddressGetsAllowPrivate(t *testing.T) {
	for _, c := range []struct{ target, address, rule, note string }{
		{"registry.example.com:443", "10.213.7.9", "registry.example.com", ""},
		{"registry.example.com:5000", "fd12::9", "registry.example.com:5000", ""},
		{"a.example.com:443", "100.99.7.9", "a.example.com", ""},
		{"a.example.com:443", "127.0.0.1", "", "a loopback address; if you mean it, allow localhost:443"},
		{"a.example.com:80", "169.254.7.9", "", "link-local"},
		{"a.example.com:80", "64:ff9b::a9fe:709", "", "link-local"},
		{"a.example.com:80", "fd00:ec2::7", "", "metadata"},
		{"a.example.com:80", "203.0.113.9", "", "an address of this machine"},
		{"a.example.com:80", "0.0.0.0", "", "no rule can allow"},
		{"10.213.7.9:5000", "", "", "takes only names; if you mean it, allow 10.213.7.9:5000"},
		{"169.254.7.9:80", "", "", "link-local"},
	} {
		t.Run(c.target+" "+c.address, func(t *testing.T) {
			dir, block := t.TempDir(), refusal(c.target, policy.ReasonPrivateAddress, c.address)
			write(dir, maxFileSize, event("last", block.Host.String(), policy.Allowed, policy.ReasonOpen), block)
			if got := suggested(t, dir, Selection{}); c.rule == "" {
				got.wantNetwork(t, `"allowedDomains":[]`)
				got.wantNotes(t, c.note)
			} else {
				got.wantNetwork(t, `"allowPrivate":["`+c.rule+`"],"allowedDomains":["`+c.rule+`"]`)
				got.wantNotes(t)
			}
		})
	}
}

func TestSuggestNamesTheRunsThatItLeavesOut(t *testing.T) {
	dir := t.TempDir()
	write(dir, maxFileSize, step("old", "", 9*time.Hour), step("a", "job", 3*time.Hour), step("b", "job", 2*time.Hour),
		step("b", "job", 10*time.Minute), step("near", "", 30*time.Second), step("c", "job", time.Second), step("p", "the other", 0), step("c", "job", 0))
	job, lastHour := []string{"job"}, time.Now().Add(-time.Hour)

	got := suggested(t, dir, Selection{})
	got.wantNetwork(t, `"allowedDomains":["c.example.com"]`)
	got.wantNotes(t, "left out 2 runs named job: only the last run is taken; select with --run job", "--run near", `run p named "the other"`)

	got = suggested(t, dir, Selection{Runs: job})
	got.wantNetwork(t, `"allowedDomains":["a.example.com","b.example.com","c.example.com"]`)
	got.wantNotes(t)
	contains(t, got.text, "What 3 runs asked for")

	got = suggested(t, dir, Selection{Runs: job, Since: lastHour})
	got.wantNetwork(t, `"allowedDomains":["b.example.com","c.example.com"]`)
	got.wantNotes(t, "left out 2 decisions of 2 runs named job: older than --since")

	got = suggested(t, dir, Selection{Since: lastHour})
	got.wantNetwork(t, `"allowedDomains":["b.example.com","c.example.com","near.example.com","p.example.com"]`)
	got.wantNotes(t, `took 2 runs named job, run near, run p named "the other";`, "left out 1 decision of run b named job")

	if _, err := Suggest(dir, Selection{Runs: []string{"old"}, Since: lastHour}); err == nil || !strings.Contains(err.Error(), "longer --since") {
		t.Errorf("with nothing selected: %v", err)
	}
}

func TestSuggestSaysWhatTheLogHasLost(t *testing.T) {
	dir := t.TempDir()
	for _, run := range []string{"a", "b", "c", "d", "e"} {
		write(dir, 1, step(run, "job", 0))
	}
	appendText(t, dir, "junk\n"+`{"v":1,"run":"e","host":"e.example.com","port":443,"decision":"allowed","reason":"open","dropped":7}`+"\n")
	got := suggested(t, dir, Selection{Runs: []string{"job"}})
	got.wantNetwork(t, `"allowedDomains":["b.example.com","c.example.com","d.example.com","e.example.com"]`)
	got.wantNotes(t, "rotated away", "1 line that could not be read", "7 decisions (of any kind)")
	suggested(t, dir, Selection{Runs: []string{"d"}}).wantNotes(t, "1 line that could not be read")
}
