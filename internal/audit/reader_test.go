package audit

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

func printed(t *testing.T, dir string, view View) (text, notices string) {
	t.Helper()
	var out strings.Builder
	must(t, Print(t.Context(), &out, dir, view, func(line string) { notices += line }))
	return out.String(), notices
}

func TestViews(t *testing.T) {
	dir := t.TempDir()
	if text, _ := printed(t, dir, View{}); text != "" {
		t.Errorf("no log printed %q", text)
	}
	hostile := blocked("r\x1b[2J\n{\"v\":1}", "example.org:22")
	hostile.Detail, hostile.Name = "a\rb", "n\x1b[2J\n"
	write(dir, maxFileSize, allowed("r", "example.com:443"), hostile)

	text, _ := printed(t, dir, View{})
	if strings.Count(text, "\n") != 2 || strings.ContainsAny(text, "\x1b\r") || !strings.Contains(text, "example.com:443  allowlist") {
		t.Errorf("text: %q", text)
	}
	text, notices := printed(t, dir, View{Blocked: true, JSON: true})
	var line entry
	must(t, json.Unmarshal([]byte(text), &line))
	if line.Run != hostile.Run || line.Name != hostile.Name || line.Port != 22 || notices != "" {
		t.Errorf("blocks as JSON: %q, notices %q", text, notices)
	}
}

func TestDamageCostsOnlyTheDamagedLines(t *testing.T) {
	dir := t.TempDir()
	for _, damage := range []string{`{"v":1,"time":"20`, "junk\n", `{"v":2,"run":"future"}` + "\n", strings.Repeat("\x00", 5*maxLineLength-20)} {
		appendText(t, dir, damage)
		write(dir, maxFileSize, allowed("r", "example.com:443"))
	}
	appendText(t, dir, `{"v":1,"run":"still being written`)
	if text, notices := printed(t, dir, View{}); strings.Count(text, "\n") != 4 || strings.Count(text, "example.com") != 4 || !strings.HasSuffix(notices, "read: 4") {
		t.Errorf("notices %q, printed %q", notices, text)
	}
}

func TestFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		ctx, stop := context.WithCancel(t.Context())
		var out strings.Builder
		ended := make(chan error)
		go func() { ended <- Print(ctx, &out, dir, View{Follow: true}, func(line string) { t.Error(line) }) }()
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
			func() { must(t, os.Truncate(currentPath(dir), 0)) },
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

// No damage before an entry, and no text within it, may change or hide it.
func FuzzParseLine(f *testing.F) {
	f.Add([]byte(`{"v":1,"run":"to`), `{"v":1,"run":"forged"}`)
	f.Add([]byte("\x00\xff"), "\x1b[2J\n")
	f.Fuzz(func(t *testing.T, damage []byte, detail string) {
		if parsed, _, _ := parseLine(damage); strings.ContainsAny(parsed.text(), "\x1b\r\n") {
			t.Errorf("%q is not plain text", parsed.text())
		}
		line, err := json.Marshal(entry{Version: formatVersion, Event: policy.Event{Run: "r", Name: detail, Detail: detail}})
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
