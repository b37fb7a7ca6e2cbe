package audit

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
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
	w.flush() // Close would give up on a slow disk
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
		content, err := os.ReadFile(Path(dir))
		must(t, err)
		const want = `{"v":1,"time":"2000-01-01T00:00:00Z","run":"r1","via":"connect","host":"example.com","port":443,"decision":"blocked","reason":"not_listed","rule":""}` + "\n"
		if string(content) != want {
			t.Errorf("got %s", content)
		}
		for _, path := range []string{dir, Path(dir)} {
			if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s: %v, %v", path, info, err)
			}
		}
	})
}

func TestFloodIsCountedAndHidesNothingNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, reported := t.TempDir(), 0
		w := NewWriter(dir, Options{Dropped: func(count int) { reported += count }})
		const flood = 3 * burstLines
		for range flood {
			w.Record(allowed("r", "busy.example.com:443"))
		}
		w.Record(allowed("r", "new.example.com:443"))
		w.Record(blocked("r", "example.org:443"))
		w.Record(blocked("r", "example.org:443"))
		time.Sleep(time.Second)
		for range 2 * linesPerSecond {
			w.Record(allowed("r", "new.example.com:443"))
		}
		w.Close()
		hosts, noted := map[string]int{}, 0
		entries := readAll(t, dir)
		for _, line := range entries {
			hosts[line.Host.String()]++
			noted += line.Dropped
		}
		// Each flood adds a line that carries its count of drops, and the second gets the last of the burst.
		if hosts["example.org"] != 2 || hosts["busy.example.com"] != burstLines+1 || hosts["new.example.com"] != 1+linesPerSecond+2 {
			t.Errorf("lines by host: %v", hosts)
		}
		if noted != reported || len(entries)+noted != flood+3+2*linesPerSecond {
			t.Errorf("%d lines, %d drops in the log, %d reported", len(entries), noted, reported)
		}
	})
}

func TestStalledDiskHoldsUpNoTraffic(t *testing.T) {
	w := NewWriter(t.TempDir(), Options{})
	w.flushing.Lock()
	for i := range 2 * maxQueued {
		w.Record(blocked("r", fmt.Sprintf("n%d.example.com", i)))
		w.Record(allowed("r", "example.com:443"))
	}
	if len(w.queue) > maxQueued || len(w.seen) > maxSeenTargets || w.dropped == 0 {
		t.Errorf("%d queued, %d seen, %d dropped", len(w.queue), len(w.seen), w.dropped)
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
		must(t, os.Symlink("/dev/full", Path(dir)))
		var warnings []error
		lost := 0
		w := NewWriter(dir, Options{Warn: func(err error) { warnings = append(warnings, err) }, Dropped: func(count int) { lost += count }})
		for range 3 {
			w.Record(blocked("r", "example.com"))
			time.Sleep(time.Second)
		}
		must(t, os.Remove(Path(dir)))
		w.Record(blocked("r", "example.com"))
		w.Close()
		if len(warnings) != 1 || !strings.Contains(warnings[0].Error(), "no space left") || lost != 3 || len(readAll(t, dir)) != 1 {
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
	must(t, appendLines(dir, []byte("\n"), 1))
	must(t, appendLines(dir, []byte("\n"), 1))
	must(t, os.Truncate(Path(dir), 2*maxFileSize))
	if appendLines(dir, []byte("\n"), 1) == nil {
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
