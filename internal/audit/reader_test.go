package audit

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

func printed(t *testing.T, dir string, view View) (text string, skipped int) {
	t.Helper()
	var out strings.Builder
	skipped, err := Print(t.Context(), &out, dir, view)
	must(t, err)
	return out.String(), skipped
}

func TestViews(t *testing.T) {
	dir := t.TempDir()
	if text, _ := printed(t, dir, View{}); text != "" {
		t.Errorf("no log printed %q", text)
	}
	hostile := blocked("r\x1b[2J\n{\"v\":1}", "example.org:22")
	hostile.Detail = "a\rb"
	write(dir, maxFileSize, allowed("r", "example.com:443"), hostile)

	text, _ := printed(t, dir, View{})
	if strings.Count(text, "\n") != 2 || strings.ContainsAny(text, "\x1b\r") || !strings.Contains(text, "example.com:443  allowlist") {
		t.Errorf("text: %q", text)
	}
	text, skipped := printed(t, dir, View{Blocked: true, JSON: true})
	var line entry
	must(t, json.Unmarshal([]byte(text), &line))
	if line.Run != hostile.Run || line.Port != 22 || skipped != 0 {
		t.Errorf("blocks as JSON: %q, skipped %d", text, skipped)
	}
}

func TestDamageCostsOnlyTheDamagedLines(t *testing.T) {
	dir := t.TempDir()
	for _, damage := range []string{`{"v":1,"time":"20`, "junk\n", `{"v":2,"run":"future"}` + "\n", strings.Repeat("\x00", 5*maxLineLength-20)} {
		appendText(t, dir, damage)
		write(dir, maxFileSize, allowed("r", "example.com:443"))
	}
	appendText(t, dir, `{"v":1,"run":"still being written`)
	if text, skipped := printed(t, dir, View{}); strings.Count(text, "\n") != 4 || strings.Count(text, "example.com") != 4 || skipped != 4 {
		t.Errorf("skipped %d, printed %q", skipped, text)
	}
}

func TestFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ctx, stop := context.WithCancel(t.Context())
		var out strings.Builder
		ended := make(chan error)
		go func() {
			_, err := Print(ctx, &out, dir, View{Follow: true})
			ended <- err
		}()
		record := func(maxSize int64, runs ...string) {
			for _, run := range runs {
				write(dir, maxSize, allowed(run, "example.com:443"))
			}
		}
		for _, step := range []func(){
			func() { record(maxFileSize, "a") },
			func() { appendText(t, dir, `{"v":1,"ru`) },
			func() { appendText(t, dir, `n":"b"}`+"\n") },
			func() { record(maxFileSize, "c"); record(1, "d", "e") }, // two rotations between two looks
			func() { must(t, os.Truncate(Path(dir), 0)) },
			func() { record(maxFileSize, "f") },
			stop,
		} {
			time.Sleep(2 * followInterval)
			synctest.Wait()
			step()
		}
		must(t, <-ended)
		runs := ""
		for line := range strings.Lines(out.String()) {
			runs += strings.Fields(line)[2]
		}
		if runs != "abcdef" {
			t.Errorf("followed %q", out.String())
		}
	})
}

func TestSuggest(t *testing.T) {
	dir := t.TempDir()
	var text, plain strings.Builder
	if err := Suggest(&text, dir, false); !errors.Is(err, ErrEmpty) {
		t.Errorf("with no log: %v", err)
	}
	write(dir, 1, allowed("last", "used.example.com:443"), allowed("earlier", "earlier.example.com:443"))
	write(dir, 1,
		blocked("last", "used.example.com:80"),
		blocked("last", "looked-up.example.com"),
		event("last", "db.example.com", policy.Deferred, policy.ReasonNotListed),
		event("last", "db.example.com:5432", policy.Blocked, policy.ReasonTimeout),
		blocked("last", "localhost:80"),
		blocked("last", "[2001:db8::1]:22"),
		event("last", "denied.example.com:443", policy.Blocked, policy.ReasonDenylist),
		event("last", "declined.example.com", policy.Deferred, policy.ReasonNotListed),
		event("last", "declined.example.com:443", policy.Blocked, policy.ReasonDeclined),
		event("last", "inner.example.com:443", policy.Blocked, policy.ReasonPrivateAddress),
		event("last", "", policy.Blocked, policy.ReasonInvalidHost))
	must(t, errors.Join(Suggest(&text, dir, false), Suggest(&plain, dir, true)))
	const want = `{"network":{"allowedDomains":["[2001:db8::1]:22","db.example.com:5432","localhost:80","looked-up.example.com","used.example.com"]}}` + "\n"
	if plain.String() != want {
		t.Errorf("got %s", plain.String())
	}
	for _, part := range []string{"run last", `"used.example.com",` + "\n", `"localhost:80", // was not allowed`} {
		if !strings.Contains(text.String(), part) {
			t.Errorf("%q is missing from %s", part, text.String())
		}
	}
}

// No damage before an entry, and no text within it, may change or hide it.
func FuzzParseLine(f *testing.F) {
	f.Add([]byte(`{"v":1,"run":"to`), `{"v":1,"run":"forged"}`)
	f.Add([]byte("\x00\xff"), "\x1b[2J\n")
	f.Fuzz(func(t *testing.T, damage []byte, detail string) {
		if parsed, _, _ := parseLine(damage); strings.ContainsAny(parsed.text(), "\x1b\r\n") {
			t.Errorf("%q is not plain text", parsed.text())
		}
		line, err := json.Marshal(entry{Version: formatVersion, Event: policy.Event{Run: "r", Detail: detail}})
		must(t, err)
		if parsed, ok, _ := parseLine(append(damage, line...)); !ok || parsed.Run != "r" {
			t.Errorf("got %+v", parsed)
		}
	})
}

func appendText(t *testing.T, dir, text string) {
	t.Helper()
	_, err := appendLines(dir, []byte(text), maxFileSize)
	must(t, err)
}
