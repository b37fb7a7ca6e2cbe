//go:build unix

package approvals

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReviewerReplies(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ script, verdict, told string }{
		{`grep -q '"rule":"a.test"' && [ "$(pwd)" = / ] && echo run`, approved + "a.test", ""},
		{`echo '{"decision": "deny"}'`, declined + "a.test", ""},
		{`echo pass`, nobody, ""},
		{`echo run; echo no model >&2; exit 3`, nobody, "exit status 3: no model"},
		{`echo run away`, nobody, `said "run away"`},
		{`true`, nobody, `said ""`},
		{`yes run`, nobody, "longer than"},
		{`echo run; sleep 30 &`, nobody, "left a process behind"},
	} {
		reviewer, err := NewReviewer([]string{"sh", "-c", test.script}, nowhere)
		if err != nil {
			t.Fatal(err)
		}
		verdict, told := decideWith(t, reviewer, 0)
		want(t, verdict, test.verdict)
		if !strings.Contains(told, test.told) || test.told == "" && told != "" {
			t.Errorf("%s: told %q, want %q", test.script, told, test.told)
		}
	}
}

func TestReviewerIsKilledWithItsChildren(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	reviewer, err := NewReviewer([]string{"sh", "-c", `(sleep 10; echo survived) >"$0" & wait`, fifo}, nowhere)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _ = reviewer.Present(ctx, Question{}, nil) }()
	childOutput, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer childOutput.Close()
	cancel()
	if output, _ := io.ReadAll(childOutput); len(output) > 0 {
		t.Errorf("the child %s", output)
	}
}

func TestReviewerIsNotTakenFromAWritableFolder(t *testing.T) {
	project, elsewhere := t.TempDir(), t.TempDir()
	script, link := filepath.Join(project, "review"), filepath.Join(elsewhere, "link")
	if os.WriteFile(script, []byte("#!/bin/sh\necho run\n"), 0o700) != nil || os.Symlink(script, link) != nil {
		t.Fatal("cannot write the script")
	}
	t.Setenv("PATH", project+":"+os.Getenv("PATH"))
	for _, command := range [][]string{{script}, {link}, {"review"}, {"sh", script}} {
		if _, err := NewReviewer(command, nowhere); err != nil {
			t.Errorf("%q: %v", command, err)
		}
		if _, err := NewReviewer(command, below(project)); err == nil {
			t.Errorf("%q was accepted", command)
		}
	}
	reviewer, err := NewReviewer([]string{"sh", "-c", "review || echo deny"}, below(project))
	if err != nil {
		t.Fatal(err)
	}
	verdict, _ := decideWith(t, reviewer, 0)
	want(t, verdict, declined+"a.test")
}

func nowhere(string) bool { return false }

func below(folder string) func(string) bool {
	folder, _ = filepath.EvalSymlinks(folder)
	return func(path string) bool {
		resolved, _ := filepath.EvalSymlinks(path)
		return strings.HasPrefix(path, folder) || strings.HasPrefix(resolved, folder)
	}
}
