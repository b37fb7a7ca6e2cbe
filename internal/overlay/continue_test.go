//go:build linux || darwin

package overlay

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

func (f *fixture) resume(id string) (view string, finish func() (string, error)) {
	f.t.Helper()
	active, err := f.store.Continue(f.t.Context(), Options{ID: id, Project: f.project, NoOverlayfs: f.method != Overlayfs})
	must(f.t, err)
	return f.show(active)
}

func (f *fixture) runAgain(id, script string) {
	f.t.Helper()
	view, finish := f.resume(id)
	shell(f.t, view, script)
	_, err := finish()
	must(f.t, err)
}

func (f *fixture) applyPaths(id string, paths ...string) {
	f.t.Helper()
	_, err := f.store.Apply(id, ApplyOptions{Paths: paths})
	must(f.t, err)
}

func TestCommandsAndPartialAppliesAddUp(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		partial := 0
		for seed := range uint64(8) {
			f, direct := newFixture(t, method, ""), tempDir(t)
			randomEdits(t, f.project, seed, 50)
			randomEdits(t, direct, seed, 50)
			shell(t, direct, "touch pending")
			id := f.run("touch pending")
			for round := range uint64(3) {
				if seed == 7 && round == 2 {
					f.method = Copy // as where overlayfs is no longer to be had
				}
				view, finish := f.resume(id)
				wantSame(t, fmt.Sprint("the view, seed ", seed, " round ", round), snapshot(t, view), snapshot(t, direct))
				randomEdits(t, view, 100*seed+round, 20)
				randomEdits(t, direct, 100*seed+round, 20)
				_, err := finish()
				must(t, err)

				name := []string{"a", "b/a", "a b"}[(seed+round)%3]
				before := snapshot(t, f.project)
				if _, err := f.store.Apply(id, ApplyOptions{Paths: Paths{name}}); err != nil {
					if text := err.Error(); !strings.Contains(text, "has no change at") && !strings.Contains(text, "half of a rename") {
						t.Fatal(err)
					}
					wantSame(t, "after a refusal", snapshot(t, f.project), before)
					continue
				}
				partial++
				isChosen := func(path, _ string) bool { return path == name || strings.HasPrefix(path, name+"/") }
				got, want := snapshot(t, f.project), snapshot(t, direct)
				maps.DeleteFunc(want, func(path, content string) bool { return !isChosen(path, content) })
				maps.DeleteFunc(before, isChosen)
				maps.Copy(want, before)
				delete(got, "b") // it is made if b/a needs it
				delete(want, "b")
				wantSame(t, fmt.Sprint("after applying ", name, ", seed ", seed), got, want)
			}
			f.apply(id)
			wantSame(t, fmt.Sprint("seed ", seed), snapshot(t, f.project), snapshot(t, direct))
			f.wantNoOverlays()
		}
		if partial < 6 {
			t.Errorf("only %d applies went through", partial)
		}
	})
}

func TestTheUsersEditsBetweenCommands(t *testing.T) {
	blocked := func(reason string) string { return " [blocked: " + reason + "]" }
	eachMethod(t, func(t *testing.T, method Method) {
		for _, c := range []struct {
			first, user, second string
			want                []string
		}{
			{"echo r >f", "echo u >g; echo u >d/new", "grep -q u g; grep -q u d/new; echo r >>g", []string{"changed f", "changed g"}},
			{"echo r >f", "echo u >f", "grep -q r f; echo r >>f", []string{"changed f" + blocked(userChanged)}},
			{"echo r >f", "rm f", "true", []string{"changed f" + blocked(userDeleted)}},
			{"echo r >n", "echo u >n", "true", []string{"new n" + blocked(userMade)}},
			{"rm f", "echo u >f", "test ! -e f", []string{"deleted f" + blocked(userChanged)}},
			{"echo r >f; touch z", "echo u >f", "echo 1 >f", []string{"new z"}},
			{"echo r >n; touch z", "echo u >n", "rm n", []string{"new z"}},
			{"echo r >f; touch z", "echo r >f", "echo more >>f", []string{"changed f", "new z"}},
			{"cp f t; mv t f; touch z", "echo u >f", "grep -q u f", []string{"new z"}},
			{"rm -r d", "echo u >d/new", "test ! -e d", []string{"deleted d/" + blocked("holds files that the run did not delete"), "deleted d/f" + blocked(dependent)}},
			{"rm -r d; mkdir d", "echo u >d/new", "test -e d/new -a ! -e d/f", []string{"deleted d/f"}},
			{"echo r >d/n", "rm -r d", "test -e d/n -a ! -e d/f", []string{"new d/n" + blocked("its folder is gone from the project")}},
		} {
			f := newFixture(t, method, "mkdir d; echo 1 >f; echo 2 >g; echo 3 >d/f")
			id := f.run(c.first)
			shell(t, f.project, c.user)
			f.runAgain(id, c.second)
			f.wantList(id, c.want...)
			f.runAgain(id, "true")
			f.wantList(id, c.want...)
		}
	})
}

func TestWhatWasAppliedIsTheUsers(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		f := newFixture(t, method, "echo 1 >a; echo 2 >gone")
		id := f.run("echo r >a; rm gone; mkdir -p n/m; echo r >n/m/x; echo y >n/y; chmod 555 n")
		f.applyPaths(id, "a", "gone", "n/m/x")
		shell(t, f.project, "test ! -e n/y; echo u >a; echo u >gone; rm n/m/x")
		f.wantList(id, "new n/y")
		f.runAgain(id, "grep -q u a; grep -q u gone; test ! -e n/m/x")
		f.applyPaths(id, ".")
		wantSame(t, "at the end", snapshot(t, f.project), map[string]string{
			"a": "-rw-r--r-- u\n", "gone": "-rw-r--r-- u\n", "n": "dr-xr-xr-x", "n/m": "drwxr-xr-x", "n/y": "-rw-r--r-- y\n",
		})
		f.wantNoOverlays()
	})
}

func TestPathsLoseNothing(t *testing.T) {
	f := newFixture(t, Copy, "mkdir old; echo 1 >old/f; echo 2 >edit; echo 3 >shared")
	id := f.run("mv old new; cp edit edit.orig; echo r >edit; echo r >shared")
	shell(t, f.project, "echo u >shared")
	before := snapshot(t, f.project)
	for paths, want := range map[string]string{"old": "name new/f too", "edit edi": "no change at the project's edi", "edit shared": userChanged} {
		if _, err := f.store.Apply(id, ApplyOptions{Paths: strings.Fields(paths)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", paths, err)
		}
	}
	wantSame(t, "after the refusals", snapshot(t, f.project), before)
	f.applyPaths(id, "edit", "old", "new")
	f.wantList(id, "new edit.orig", "changed shared [blocked: "+userChanged+"]")
}

func TestAPartialApplyResumesFromEveryStep(t *testing.T) {
	t.Parallel()
	for nth, stopped := 0, true; stopped; nth++ {
		f := newFixture(t, Copy, "echo 1 >a; echo 2 >other")
		id := f.run("rm a; mkdir -p a/b; echo 3 >a/b/c; echo 4 >other")
		if stopped = applyUntil(f, id, nth, "a/b"); stopped && nth > 0 {
			_, applyErr := f.store.Apply(id, ApplyOptions{Paths: Paths{"other"}})
			_, continueErr := f.store.Continue(t.Context(), Options{ID: id, Project: f.project})
			if !strings.Contains(fmt.Sprint(applyErr), "the same paths (a/b)") || !strings.Contains(fmt.Sprint(continueErr), "stopped part way") {
				t.Fatalf("step %d: got %v and %v", nth, applyErr, continueErr)
			}
		}
		if stopped {
			f.applyPaths(id, "a/b")
		}
		wantSame(t, fmt.Sprint("step ", nth), snapshot(t, f.project), map[string]string{"a": "drwxr-xr-x", "a/b": "drwxr-xr-x", "a/b/c": "-rw-r--r-- 3\n", "other": "-rw-r--r-- 2\n"})
		f.runAgain(id, "true")
		f.wantList(id, "changed other")
	}
}

func TestAKilledCommandKeepsTheEarlierConflicts(t *testing.T) {
	f := newFixture(t, Copy, "echo 1 >f")
	id := f.run("echo r >f")
	shell(t, f.project, "echo u >f")
	active, err := f.store.Continue(t.Context(), Options{ID: id, Project: f.project})
	must(t, err)
	if _, err := f.store.Continue(t.Context(), Options{ID: id, Project: f.project}); !errors.Is(err, errInUse) {
		t.Errorf("a second command gets %v", err)
	}
	must(t, os.WriteFile(active.Mount.Source+"/n", nil, 0o600))
	active.lockedRun.release()
	f.wantList(id, "changed f [blocked: "+userChanged+"]", "new n")
}

func TestNoMountIsLedAstrayByAnEarlierCommand(t *testing.T) {
	for script, isRefused := range map[string]bool{"rm -r conf; ln -s / conf": true, "rm -r conf": true, "rm conf/key; mkdir conf/key": true, "echo 2 >conf/key; touch conf/n": false} {
		f := newFixture(t, Copy, "mkdir conf; echo 1 >conf/key")
		id := f.run(script)
		before, err := f.store.Changes(id, f.protected)
		must(t, err)
		active, err := f.store.Continue(t.Context(), Options{ID: id, Project: f.project, MountPoints: []string{f.project + "/conf/key"}})
		if (err != nil) != isRefused {
			t.Errorf("%s gives %v", script, err)
		}
		if err == nil {
			_, err = active.Finish()
			must(t, err)
		}
		if after, err := f.store.Changes(id, f.protected); err != nil || !slices.Equal(before, after) {
			t.Errorf("%s: had %v, has %v (%v)", script, before, after, err)
		}
	}
}
