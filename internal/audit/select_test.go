package audit

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// step is a block of RUN.example.com, in a named sandbox, some time ago.
func step(run, name string, ago time.Duration) policy.Event {
	e := blocked(run, run+".example.com:443")
	e.Name, e.Time = name, e.Time.Add(-ago)
	return e
}

func runsOf(log string) (runs string) {
	for line := range strings.Lines(log) {
		runs += strings.Fields(line)[2]
	}
	return runs
}

func TestSelection(t *testing.T) {
	dir := t.TempDir()
	write(dir, 1, step("a", "job", 3*time.Hour), step("b", "job-2", 2*time.Hour))
	write(dir, 1, step("c", "job", time.Minute), step("d", "", 0))
	lastHour := time.Now().Add(-time.Hour)
	for want, selection := range map[string]Selection{
		"abcd": {},
		"ac":   {Runs: []string{"job"}},
		"acd":  {Runs: []string{"d", "job", "a", "job"}},
		"cd":   {Since: lastHour},
		"c":    {Runs: []string{"job"}, Since: lastHour},
		"":     {Runs: []string{"job-2"}, Since: lastHour},
	} {
		if log, _ := printed(t, dir, View{Selection: selection}); runsOf(log) != want {
			t.Errorf("%+v: want runs %q, got:\n%s", selection, want, log)
		}
	}
	typo := Selection{Runs: []string{"job", "jo"}}
	_, err := Suggest(dir, typo)
	for _, err := range []error{err, Print(t.Context(), io.Discard, dir, View{Selection: typo}, nil)} {
		if err == nil || !strings.Contains(err.Error(), `id or name "jo";`) {
			t.Errorf("an unknown run gives %v", err)
		}
	}
}

func TestFollowerWaitsForARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, notices := t.TempDir(), ""
		ctx, stop := context.WithTimeout(t.Context(), 3*followInterval)
		defer stop()
		time.AfterFunc(followInterval/2, func() { write(dir, maxFileSize, step("a", "job", 0), step("b", "other", 0), step("c", "job", 0)) })
		var out strings.Builder
		must(t, Print(ctx, &out, dir, View{Follow: true, Selection: Selection{Runs: []string{"job"}}}, func(line string) { notices += line }))
		if runsOf(out.String()) != "ac" || strings.Count(notices, `"job"`) != 1 {
			t.Errorf("followed %q, with notices %q", &out, notices)
		}
	})
}

func TestNamesAreBoundedAndStayApart(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("é", maxLineLength)
	names := map[string]string{"a": long + "1", "b": long + "2", "c": "job\xff", "d": "job\xfe", "e": strings.Repeat("x", maxNameLength)}
	for run, name := range names {
		write(dir, maxFileSize, step(run, name, 0))
	}
	for _, line := range readAll(t, dir) {
		if len(line.Name) > maxNameLength || line.Run == "e" && line.Name != names["e"] {
			t.Errorf("run %s is logged as %q", line.Run, line.Name)
		}
		for _, name := range []string{names[line.Run], line.Name} {
			if log, _ := printed(t, dir, View{Selection: Selection{Runs: []string{name}}}); runsOf(log) != line.Run {
				t.Errorf("the name of run %s selects:\n%s", line.Run, log)
			}
		}
	}
}

func TestWhatAFullDiskRefusedKeepsItsName(t *testing.T) {
	dir, name := t.TempDir(), "a,b/../c"
	must(t, os.Mkdir(currentPath(dir), 0o700)) // so that it cannot be written
	write(dir, maxFileSize, step("a", name, 0), step("a", name, 0), step("b", strings.Repeat("/", maxNameLength), 0))
	must(t, os.Remove(currentPath(dir)))
	for range 2 { // in markers, and then in the log
		log, _ := printed(t, dir, View{Selection: Selection{Runs: []string{name, "b"}}})
		contains(t, log, "and 1 more", "  name "+name+"\n", "  b  ")
		got := suggested(t, dir, Selection{Runs: []string{name}})
		contains(t, got.text, "only counts 2 of its decisions")
		got.wantNotes(t, "left out 2 decisions (blocked, not_listed)")
		write(dir, maxFileSize, allowed("later", "example.com:443"))
	}
}
