package audit

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/policy"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func event(run, target string, decision policy.Decision, reason policy.Reason) policy.Event {
	parsed, _ := policy.ParseTarget(target, 0) // an invalid one gives the zero Host, as in a real event
	return policy.Event{
		Time: time.Now(), Run: run, Via: policy.ViaConnect, Host: parsed.Host, Port: parsed.Port,
		Verdict: policy.Verdict{Decision: decision, Reason: reason},
	}
}

func allowed(run, target string) policy.Event {
	return event(run, target, policy.Allowed, policy.ReasonAllowlist)
}

func blocked(run, target string) policy.Event {
	return event(run, target, policy.Blocked, policy.ReasonNotListed)
}

func write(dir string, maxSize int64, events ...policy.Event) {
	w := NewWriter(dir, Options{})
	w.maxSize = maxSize
	for _, event := range events {
		w.Record(event)
	}
	w.flush(true) // Close would give up on a slow disk
	w.Close()
}

func readAll(t *testing.T, dir string) (entries []entry) {
	t.Helper()
	log := reader{stateDir: dir}
	defer log.close()
	must(t, log.read(func(line entry) error { entries = append(entries, line); return nil }))
	if log.skipped > 0 {
		t.Errorf("%d lines are damaged", log.skipped)
	}
	return entries
}

func TestLogIsLazyPromptAndPrivate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "state")
		write(dir, maxFileSize)
		if _, err := os.Stat(dir); err == nil {
			t.Error("a run without events made the folder")
		}
		w := NewWriter(dir, Options{})
		defer w.Close()
		w.Record(blocked("r1", "example.com:443"))
		time.Sleep(2 * flushDelay)
		content, err := os.ReadFile(currentPath(dir))
		must(t, err)
		const want = `{"v":1,"time":"2000-01-01T00:00:00Z","run":"r1","via":"connect","host":"example.com","port":443,"decision":"blocked","reason":"not_listed","rule":""}` + "\n"
		if string(content) != want {
			t.Errorf("got %s", content)
		}
		for _, path := range []string{dir, currentPath(dir)} {
			if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %v, %v", path, info, err)
			}
		}
	})
}

func lookUp(name string) policy.Event {
	e := allowed("r", name)
	e.Via, e.Rule = policy.ViaDNS, "*.example.com"
	return e
}

// total counts the events that entries stand for.
func total(entries []entry) (events int) {
	for _, line := range entries {
		events += 1 + line.Dropped
	}
	return events
}

func TestFloodIsBoundedAndCountedAndHidesNothingNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, reported := t.TempDir(), 0
		var notices []string
		w := NewWriter(dir, Options{Dropped: func(count int) { reported += count }, Notify: func(line string) { notices = append(notices, line) }})
		const seconds, each = 70, 100
		for second := range seconds {
			time.Sleep(time.Second)
			for i := range each {
				w.Record(lookUp("busy.example.com"))
				w.Record(lookUp(fmt.Sprintf("n%d-%d.example.com", second, i)))
			}
		}
		otherRule, blockedName := lookUp("looked-up.example.net"), blocked("r", "blocked.example.org")
		otherRule.Rule, blockedName.Via = "*.example.net", policy.ViaDNS
		late := []policy.Event{otherRule, blockedName, allowed("r", "new.example.com:443"), blocked("r", "example.org:443"), blocked("r", "example.org:443")}
		for _, event := range late {
			w.Record(event)
		}
		w.Record(lookUp("last.example.com"))
		w.Close()

		entries := readAll(t, dir)
		own := slices.DeleteFunc(slices.Clone(entries), func(line entry) bool { return !line.Since.IsZero() })
		for i, line := range own[len(own)-len(late):] {
			if line.Target() != late[i].Target() {
				t.Errorf("want a line for %s, got %s", late[i].Target(), line.Target())
			}
		}
		if want := 2*seconds*each + len(late) + 1; total(entries) != want || len(entries)+reported != want {
			t.Errorf("%d lines stand for %d events, with %d drops reported; want %d", len(entries), total(entries), reported, want)
		}
		if info, err := os.Stat(currentPath(dir)); err != nil || info.Size() > 2*(partSize+seconds*partRefill) {
			t.Errorf("the log is %v, %v", info, err)
		}
		if len(notices) != 1 || !strings.Contains(notices[0], "too many decisions") {
			t.Errorf("notices: %q", notices)
		}
		suggestion := suggested(t, dir, Selection{})
		log, _ := printed(t, dir, View{})
		for _, want := range []string{`"new.example.com"`, `"looked-up.example.net"`, "hosts may be missing", "more for the same reason", "decisions (allowed, allowlist)"} {
			if !strings.Contains(suggestion.text+suggestion.notes+log, want) {
				t.Errorf("%s is not shown", want)
			}
		}
	})
}

func TestASteadyRunLogsForEver(t *testing.T) {
	const events = 2 * busyPartSize / lineOverhead
	synctest.Test(t, func(t *testing.T) {
		s := share{}
		for s.admit(allowed("r", "example.com:443")) {
			continue // A flood that is over costs nothing later.
		}
		for i := range events {
			time.Sleep(time.Second / 2)
			if !s.admit(allowed("r", "example.com:443")) || i%10 == 0 && !s.admit(blocked("r", fmt.Sprintf("n%d.example.org:443", i))) {
				t.Fatalf("event %d is left out", i)
			}
		}
	})
}

func TestAnApproversWordsCountAgainstTheShare(t *testing.T) {
	denied := event("r", "example.com:443", policy.Blocked, policy.ReasonDeclined)
	denied.Approver, denied.Explanation = strings.Repeat("語", 100), strings.Repeat("語", 300)
	synctest.Test(t, func(t *testing.T) {
		logged := 0
		for s := (share{}); s.admit(denied); {
			logged += len(denied.Approver) + len(denied.Explanation)
		}
		if logged == 0 || logged > partSize {
			t.Errorf("repeats of one denial put %d bytes in the log, and may put %d", logged, partSize)
		}
	})
}

func TestAnEndedRunsLossReachesTheLogOnce(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(currentPath(dir), 0o700)) // so that it cannot be written
	const run = "a,b/../c"
	write(dir, maxFileSize, blocked(run, "example.org:443"), blocked(run, "example.net:443"), allowed(run, "example.com:443"))
	must(t, os.Remove(currentPath(dir)))
	if shown, _ := printed(t, dir, View{Blocked: true}); !strings.Contains(shown, run) || !strings.Contains(shown, "and 1 more") {
		t.Errorf("before any run has room, the log shows %q", shown)
	}
	var later sync.WaitGroup
	for range 4 {
		later.Go(func() { write(dir, maxFileSize, allowed("later", "later.example.com:443")) })
	}
	later.Wait()
	if got := total(readAll(t, dir)); got != 3+4 || len(readMarkers(dir)) > 0 {
		t.Errorf("the log counts %d events, and these markers are left: %v", got, readMarkers(dir))
	}
	contains(t, suggested(t, dir, Selection{}).text, "What run later ")
}

func TestStalledDiskHoldsUpNoTraffic(t *testing.T) {
	w := NewWriter(t.TempDir(), Options{})
	w.flushing.Lock()
	for i := range 2 * maxQueued {
		w.Record(blocked("r", fmt.Sprintf("n%d.example.com", i)))
		w.Record(allowed("r", "example.com:443"))
	}
	if len(w.queue) > maxQueued || len(w.leftOut) != 2 {
		t.Errorf("%d queued, %d summaries", len(w.queue), len(w.leftOut))
	}
	w.queue = nil
	w.flushing.Unlock()
	w.Close()
}

func TestFullDiskIsToldOnceAndOutlived(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has /dev/full")
	}
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		must(t, os.Symlink("/dev/full", currentPath(dir)))
		var warnings []string
		lost := 0
		w := NewWriter(dir, Options{Notify: func(line string) { warnings = append(warnings, line) }, Dropped: func(count int) { lost += count }})
		for range 3 {
			w.Record(blocked("r", "example.com"))
			time.Sleep(time.Second)
		}
		must(t, os.Remove(currentPath(dir)))
		w.Record(blocked("r", "example.com"))
		w.Close()
		if len(warnings) != 1 || !strings.Contains(warnings[0], "no space left") || lost != 3 || total(readAll(t, dir)) != 4 {
			t.Errorf("lost %d, warned %v", lost, warnings)
		}
	})
}

func TestConcurrentRunsLoseNothingInRotation(t *testing.T) {
	const runs, each = 40, 25
	dir := t.TempDir()
	line, err := json.Marshal(entry{Event: allowed("00-00", "example.com:443")})
	must(t, err)
	var all sync.WaitGroup
	for run := range runs {
		all.Go(func() {
			for i := range each {
				write(dir, int64(len(line)*runs*each/3), allowed(fmt.Sprintf("%02d-%02d", run, i), "example.com:443"))
			}
		})
	}
	all.Wait()
	entries, distinct := readAll(t, dir), map[string]bool{}
	for _, line := range entries {
		distinct[line.Run] = true
	}
	if _, err := os.Stat(rotatedPath(dir, 1)); err != nil || len(entries) != runs*each || len(distinct) != runs*each {
		t.Errorf("%d lines, %d distinct; rotation: %v", len(entries), len(distinct), err)
	}
}

func TestRotationKeepsTheNewestInOrder(t *testing.T) {
	dir := t.TempDir()
	for run := range 10 {
		write(dir, 1, allowed(fmt.Sprint(run), "example.com:443"))
	}
	kept := ""
	for _, line := range readAll(t, dir) {
		kept += line.Run
	}
	if kept != "6789" {
		t.Errorf("kept runs %s", kept)
	}
}

func TestStoppedRotationNeitherBlocksNorUnbounds(t *testing.T) {
	dir := t.TempDir()
	lock := flock.New(filepath.Join(dir, "audit.lock"))
	must(t, lock.Lock())
	defer lock.Close()
	for range 2 {
		_, err := appendLines(dir, []byte("\n"), 1)
		must(t, err)
	}
	must(t, os.Truncate(currentPath(dir), 2*maxFileSize))
	if _, err := appendLines(dir, []byte("\n"), 1); err == nil {
		t.Error("the log grows without bound")
	}
}

func BenchmarkRecord(b *testing.B) {
	w := NewWriter(b.TempDir(), Options{})
	defer w.Close()
	same := allowed("r", "example.com:443")
	for b.Loop() {
		w.Record(same)
	}
}
