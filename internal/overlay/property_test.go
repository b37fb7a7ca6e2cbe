//go:build linux || darwin

package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// randomEdits makes the same edits for the same seed. One that does not fit the tree does nothing.
func randomEdits(t *testing.T, top string, seed uint64, count int) {
	random := rand.New(rand.NewPCG(seed, 1))
	pick := func() string {
		name := top
		for range 1 + random.IntN(3) {
			if info, err := os.Lstat(name); err != nil || !info.IsDir() {
				break
			}
			name += "/" + []string{"a", "b", "a b", "c\n"}[random.IntN(4)]
		}
		return name
	}
	for range count {
		name, other, content := pick(), pick(), fmt.Appendf(nil, "%d\n", random.IntN(6))
		info, _ := os.Lstat(name)
		otherInfo, _ := os.Lstat(other)
		switch kind, edit := kindOf(info), random.IntN(12); {
		case edit < 4 && kind == "":
			must(t, os.Mkdir(name, 0o755))
		case edit < 7 && (kind == "" || kind == File):
			file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|[]int{os.O_TRUNC, os.O_APPEND}[edit%2], 0o644)
			must(t, err)
			_, err = file.Write(content)
			must(t, errors.Join(err, file.Close()))
		case edit == 7 && kind == "":
			must(t, os.Symlink([]string{"a", "..", "/nowhere"}[random.IntN(3)], name))
		case edit == 8:
			must(t, os.RemoveAll(name))
			if random.IntN(2) == 0 {
				must(t, os.Mkdir(name, 0o750))
			}
		case edit == 9 && (kind == File || kind == Folder):
			must(t, os.Chmod(name, []fs.FileMode{0o700, 0o755, 0o771}[random.IntN(3)]))
		case edit > 9 && kind != "" && !strings.HasPrefix(other, name+"/") && (otherInfo == nil || kind != Folder && !otherInfo.IsDir()):
			move(t, name, other)
		}
	}
}

// move does as mv does, since overlayfs cannot rename a folder of the project.
func move(t *testing.T, from, to string) {
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		must(t, err)
		return
	}
	info, err := os.Lstat(from)
	must(t, err)
	inside, err := os.ReadDir(from)
	must(t, errors.Join(err, os.Mkdir(to, 0o700), os.Chmod(to, info.Mode())))
	for _, entry := range inside {
		move(t, filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
	}
	must(t, os.Remove(from))
}

// The end-to-end tests do the same at length, in a real sandbox. These seeds add odd names and links.
func TestApplyEqualsDirectEdits(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		seen := map[Action]int{}
		for seed := range uint64(8) {
			f, direct := newFixture(t, method, ""), tempDir(t)
			randomEdits(t, f.project, seed, 50)
			randomEdits(t, direct, seed, 50)
			before := snapshot(t, f.project)

			id, view, finish := f.start()
			randomEdits(t, view, seed+1000, 5+5*int(seed))
			randomEdits(t, direct, seed+1000, 5+5*int(seed))
			_, err := finish()
			must(t, err)
			wantSame(t, fmt.Sprint("the run wrote to the project, seed ", seed), snapshot(t, f.project), before)

			want := snapshot(t, direct)
			if !maps.Equal(before, want) {
				applied, err := f.store.Apply(id, ApplyOptions{})
				must(t, err)
				for _, change := range applied.Changes {
					seen[change.Action]++
				}
			}
			wantSame(t, fmt.Sprint("seed ", seed), snapshot(t, f.project), want)
			f.wantNoOverlays()
		}
		if len(seen) != 4 {
			t.Errorf("the edits lack some kind of change: %v", seen)
		}
	})
}

const (
	everyKindBefore = `echo 1 >edit; echo 2 >gone; echo 3 >tofolder; echo 4 >old; ln -s edit link
		mkdir tofile locked sealed; echo 5 >tofile/f; echo 6 >locked/f; echo 7 >sealed/f; chmod 555 locked sealed`
	everyKind = `echo x >>edit; rm gone tofolder link; mkdir tofolder; echo 8 >tofolder/f; chmod 555 tofolder; mv old new; ln -s new link
		rm -r tofile; echo 9 >tofile; chmod 755 locked sealed; echo y >locked/g; chmod 555 locked; rm -r sealed`
)

// applyUntil stops an apply dead before its nth write, and reports whether it got that far.
func applyUntil(f *fixture, id string, nth int, paths ...string) (stopped bool) {
	type stop struct{}
	defer func() {
		if cause := recover(); cause != nil && cause != (stop{}) {
			panic(cause)
		}
	}()
	store := f.store
	store.beforeWrite = func() {
		if nth--; nth < 0 {
			stopped = true
			panic(stop{})
		}
	}
	if _, err := store.Apply(id, ApplyOptions{Paths: paths}); !errors.Is(err, errNoRun) {
		must(f.t, err)
	}
	return stopped
}

func TestApplyResumesFromEveryStep(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		direct := tempDir(t)
		shell(t, direct, everyKindBefore+"\n"+everyKind)
		want := snapshot(t, direct)
		for nth := 0; ; nth++ {
			f := newFixture(t, method, everyKindBefore)
			before := snapshot(t, f.project)
			id := f.run(everyKind)
			if !applyUntil(f, id, nth) {
				if nth < 25 {
					t.Errorf("the apply had only %d steps", nth)
				}
				return
			}
			for name, got := range snapshot(t, f.project) {
				if got[0] != 'd' && got != before[name] && got != want[name] && !strings.Contains(name, ".egressbox-") {
					t.Errorf("step %d: %s is half written: %q", nth, name, got)
				}
			}
			applyUntil(f, id, nth%4) // the recovery is interrupted too
			applyUntil(f, id, 1000)
			wantSame(t, fmt.Sprint("interrupted at step ", nth), snapshot(t, f.project), want)
		}
	})
}

func TestAfterAnInterruptedApply(t *testing.T) {
	f := newFixture(t, Copy, "echo 1 >a; echo 2 >b")
	id := f.run("echo 3 >a; echo 4 >b")
	applyUntil(f, id, 6) // a is in place and b is staged
	if got := snapshot(t, f.project); len(got) != 3 {
		t.Fatalf("no file is staged: %v", got)
	}
	shell(t, f.project, "echo mine >a")
	f.wantList(id, "changed a [blocked: "+userChanged+"]", "changed b")
	if err := f.discard(id); err == nil || !strings.Contains(err.Error(), "discard --force "+id) {
		t.Errorf("discard gives %v", err)
	}
	_, err := f.store.Discard(id, true)
	must(t, err)
	wantSame(t, "after discard", snapshot(t, f.project), map[string]string{"a": "-rw-r--r-- mine\n", "b": "-rw-r--r-- 2\n"})
}

func TestEditDuringApplyIsKept(t *testing.T) {
	f := newFixture(t, Copy, "echo 1 >a")
	id := f.run("echo 2 >a")
	f.store.beforeWrite = func() { shell(t, f.project, "echo mine >a") }
	if _, err := f.store.Apply(id, ApplyOptions{}); err == nil {
		t.Error("the apply went on")
	}
	wantSame(t, "after the apply", snapshot(t, f.project), map[string]string{"a": "-rw-r--r-- mine\n"})
}

func TestInterruptedRemovalIsFinishedLater(t *testing.T) {
	f := newFixture(t, Copy, "")
	if id := f.run("mkdir a"); !applyUntil(f, id, 4) {
		t.Fatal("the apply was not interrupted")
	}
	f.run("true")
	f.wantNoOverlays()
}

func TestDiscardNeverTakesTheOnlyCopy(t *testing.T) {
	const (
		setUp = "mkdir notes way; for f in notes/a notes/b left right edited tofolder way/f; do echo own $f >$f; done"
		moves = "mv notes kept; mv edited zz; echo more >>zz; echo new >new"
		swaps = "mv left t; mv right left; mv t right; mv tofolder t; mkdir tofolder; mv t tofolder/f; mv way/f t; rmdir way; mv t way"
	)
	eachMethod(t, func(t *testing.T, method Method) {
		for script, mayRefuse := range map[string]bool{moves: false, swaps: true} {
			refusals := 0
			for nth := 0; ; nth++ {
				f := newFixture(t, method, setUp)
				before, id := snapshot(t, f.project), f.run(script)
				if !applyUntil(f, id, nth) {
					break
				}
				if err := f.discard(id); err != nil && !errors.Is(err, errNoRun) {
					refusals++
					f.apply(id)
				}
				after := fmt.Sprint(snapshot(t, f.project))
				for name, was := range before {
					if was[0] != 'd' && !strings.Contains(after, was) || strings.Contains(after, ".egressbox-") {
						t.Fatalf("%s, stopped at step %d: %s is lost, or a staged file is left: %q", script, nth, name, after)
					}
				}
			}
			if mayRefuse != (refusals > 0) {
				t.Errorf("%s: %d refusals", script, refusals)
			}
		}
	})
}

func TestSkipBlockedDoesNotHideAnUnfinishedApply(t *testing.T) {
	f := newFixture(t, Copy, "echo own >a")
	id := f.run("mv a t; mkdir a; mv t z")
	applyUntil(f, id, 2) // a has gone
	shell(t, f.project, "test ! -e a; echo mine >z")
	if _, err := f.store.Apply(id, ApplyOptions{}); err == nil || !strings.Contains(err.Error(), "an earlier apply stopped") {
		t.Errorf("apply gives %v", err)
	}
	_, err := f.store.Apply(id, ApplyOptions{SkipBlocked: true})
	must(t, err)
	if f.discard(id) == nil {
		t.Error("the only copy was discarded")
	}
}
