//go:build linux || darwin

package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestList(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		f := newFixture(t, method, "mkdir -p src/deep; for f in edit gone old mode same src/a src/deep/b; do echo $f >$f; done")
		id, view, finish := f.start()
		shell(t, view, `echo x >>edit; rm gone; mv old new; chmod 755 mode; touch same; mv src lib; mkdir empty; ln -s edit link; touch "$(printf 'e\033[2J')"`)
		summary, err := finish()
		if err != nil || !strings.Contains(summary, "(3 new, 2 changed, 1 deleted, 2 renamed)") {
			t.Errorf("the summary is %q (%v)", summary, err)
		}
		f.wantList(id, `new "e\x1b[2J"`, "changed edit", "new empty/", "deleted gone", "renamed src/ -> lib/",
			"new link (link to edit)", "changed mode (mode 644 -> 755)", "renamed old -> new")
	})
}

func TestLifeOfSeveralRuns(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		f := newFixture(t, method, "echo 1 >a")
		f.run("touch a; echo x >b; rm b")
		if _, err := f.store.Choose(f.project, ""); !errors.Is(err, errNoRun) {
			t.Errorf("a run that changed nothing was kept: %v", err)
		}
		first, view, finish := f.start()
		shell(t, view, "echo 2 >a")
		second, third := f.run("echo 3 >b"), f.run("echo 4 >a")
		if _, err := f.store.Apply(first, ApplyOptions{}); !errors.Is(err, errInUse) || !errors.Is(f.discard(first), errInUse) {
			t.Errorf("a running overlay was not refused: %v", err)
		}
		if runs, err := f.store.Runs(f.project); err != nil || len(runs) != 3 || !runs[0].Running || runs[1].Running {
			t.Errorf("the runs are %v (%v)", runs, err)
		}
		if _, err := f.store.Choose(f.project, ""); err == nil || !strings.Contains(err.Error(), second) {
			t.Errorf("choosing among three gives %v", err)
		}
		if run, err := f.store.Choose("", second[:10]); run.ID != second {
			t.Errorf("a prefix chose %v (%v)", run, err)
		}
		_, err := finish()
		must(t, err)
		f.apply(second)
		f.apply(first)
		f.wantList(third, "changed a [blocked: "+userChanged+"]")
		if run, err := f.store.Choose(f.project, ""); run.ID != third {
			t.Errorf("the only run is not chosen: %v", err)
		}
		if err := f.discard("../overlays/" + third); !errors.Is(err, errNoRun) {
			t.Errorf("a path passed for an id: %v", err)
		}
		must(t, f.discard(third))
		f.wantNoOverlays()
	})
}

func TestKilledRunAndNewerFormat(t *testing.T) {
	f := newFixture(t, Copy, "")
	active, err := f.store.Create(t.Context(), Options{ID: "killed", Project: f.project, NoOverlayfs: true})
	must(t, err)
	shell(t, active.Mount.Source, "touch a")
	active.lockedRun.release()
	f.wantList("killed", "new a")

	must(t, os.WriteFile(active.lockedRun.path(recordFile), []byte(`{"v":2,"data":[]}`), 0o600))
	if _, err := f.store.Apply("killed", ApplyOptions{}); err == nil || !strings.Contains(err.Error(), "newer egressbox") {
		t.Errorf("a newer format gives %v", err)
	}
	must(t, f.discard("killed"))
}

func TestOneApplyAtATimeWhateverTheStateFolder(t *testing.T) {
	f := newFixture(t, Copy, "")
	id := f.run("touch a")
	other, err := acquire(f.project, writing, flock.SetFlag(os.O_RDONLY))
	must(t, err)
	if _, err := f.store.Apply(id, ApplyOptions{}); err == nil || !strings.Contains(err.Error(), "being applied") {
		t.Errorf("got %v", err)
	}
	must(t, other.Close())
	_, err = f.store.Apply(id, ApplyOptions{})
	must(t, err)
}

func TestConflicts(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		for _, test := range []struct {
			run, user string
			conflict  bool
		}{
			{"echo r >f", "echo u >f", true},
			{"echo r >f", "cp -p f t; echo u >f; touch -r t f", true},
			{"echo r >f", "chmod 600 f", true},
			{"echo r >>f", "rm f", true},
			{"echo r >n", "echo u >n", true},
			{"rm f", "echo u >f", true},
			{"rm -r d", "echo u >d/n", true},
			{"rm -r d; mkdir d", "echo u >d/f", true},
			{"echo r >d/n", "rm -r d", true},
			{"echo r >d/f", "rm -r d; ln -s e d", true},
			{"echo r >d/f", "rm -r d; mv e d", true},
			{"echo r >d/f", "mv d was; mv e d; touch d/t; rm d/t", true},
			{"rm d/f", "mv d was; mv e d; touch d/t; rm d/t", true},
			{"rm -r d", "rm -r d; mv e d; touch d/t; rm d/t", true},
			{"echo r >d/in/f", "mv d was; mv e d; touch d/t; rm d/t", true},
			{"echo r >d/in/f", "rm -r d; mkdir d; mv e/in d; touch d/in/t; rm d/in/t", true},
			{"echo r >d/f", `p=$PWD; cd ..; mv $p $p.was; mv $p.was/e $p; mv $p/in $p/d`, true},
			{"echo r >t; mv t f", "rm f", true},
			{"rm -r d; mkdir d; echo r >d/f", "rm d/f", true},
			{"mv f g; echo r >>g", "echo u >n", false},
			{"echo r >d/f", "touch n d/n", false},
			{"echo r >f", "echo u >n; echo u >d/f", false},
			{"echo r >d/n", "echo u >d/m; rm d/f", false},
			{"echo r >f", "echo r >f", false},
			{"mv f g", "echo u >n", false},
			{"rm f", "rm f", false},
			{"mkdir n; echo r >n/a", "mkdir n; echo u >n/b", false},
		} {
			for _, during := range []bool{true, false} {
				f := newFixture(t, method, "mkdir -p d/in e/in; echo 1 >f; echo 2 >d/f; echo 3 >e/f; echo 4 >d/in/f; echo 5 >e/in/f")
				id, view, finish := f.start()
				shell(t, view, "echo r >also; "+test.run)
				if during {
					shell(t, f.project, test.user)
				}
				_, err := finish()
				must(t, err)
				if !during {
					shell(t, f.project, test.user)
				}
				before := snapshot(t, f.project)
				_, err = f.store.Apply(id, ApplyOptions{})
				var blocked *BlockedError
				if errors.As(err, &blocked) != test.conflict || blocked == nil && err != nil {
					t.Errorf("%+v, during the run %v: %v", test, during, err)
				} else if test.conflict {
					wantSame(t, "a blocked apply wrote", snapshot(t, f.project), before)
				}
			}
		}
	})
}

func TestProtectedPaths(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		for script, refused := range map[string]bool{
			"echo x >.git/config": true, "rm -r .git": true, "mkdir .EgressBox": true, "touch '.g\u200cit'": true,
			"echo x >conf/keep": true, "rm -r conf": true, "mv conf moved": true, "ln -s conf absent": true,
			"touch conf/new.PEM": true, "mkdir -p x.pem/y": true, "touch target/f": true, "rm alias": true, "touch today/f": true,
			"touch .gitignore": false, "touch conf/other": false, "mkdir absent": false, "touch pem": false, "touch todays": false,
		} {
			f := newFixture(t, method, "mkdir .git conf target today; touch .git/config conf/keep; ln -s target alias")
			f.protected = protect.New([]string{f.project + "/conf/keep", f.project + "/absent/file", f.project + "/alias"}, []string{f.project + "/**/*.pem"})
			id, before := f.run(script), snapshot(t, f.project)
			_, err := f.store.Apply(id, ApplyOptions{Protected: protect.New([]string{f.project + "/today"}, nil)})
			if (err != nil) != refused {
				t.Errorf("%s: %v", script, err)
			} else if refused {
				wantSame(t, script, snapshot(t, f.project), before)
			}
		}
	})
}

func TestSkipBlocked(t *testing.T) {
	f := newFixture(t, Copy, "mkdir conf; echo 1 >conf/keep; echo 2 >conf/other; echo 3 >moved")
	f.protected = protect.New([]string{f.project + "/conf/keep"}, nil)
	id := f.run("rm -r conf; echo 4 >new; mv moved .git")
	applied, err := f.store.Apply(id, ApplyOptions{SkipBlocked: true})
	if err != nil || applied.String() != "applied: 1 new; blocked and still in the overlay: 5" {
		t.Errorf("%v (%v)", applied, err)
	}
	f.wantList(id, "new .git [blocked: protected]", "deleted conf/ [blocked: on the way to a protected path]",
		"deleted conf/keep [blocked: protected]", "deleted conf/other [blocked: depends on a blocked change]",
		"deleted moved [blocked: depends on a blocked change]")
}

func TestSkipBlockedKeepsTheOnlyCopyOfAMovedFile(t *testing.T) {
	f := newFixture(t, Copy, "echo old >log; touch empty")
	id := f.run("mv log .git; echo new >log; touch .egressbox; rm empty")
	_, err := f.store.Apply(id, ApplyOptions{SkipBlocked: true})
	must(t, err)
	wantSame(t, "applied", snapshot(t, f.project), map[string]string{"log": "-rw-r--r-- old\n"})
}

func TestSkipBlockedKeepsWhatMovedTowardsABlockedPath(t *testing.T) {
	const chain = "mv 1 .git; for i in 1 2 3 4 5 6 7 8 9 10 11; do mv $((i+1)) $i; done"
	eachMethod(t, func(t *testing.T, method Method) {
		for script, applies := range map[string]bool{
			"mv 1 .git; echo more >>.git": false, "mv 1 .git; sed 2d .git >t; mv t .git; echo new >1": false,
			"mv 1 .git; mv 2 1; mv 3 2": false, chain: false, "cat 1 2 >.git; rm 1 2": false,
			"echo other >.git; rm 1": true, "echo more >>1; cp 1 .git": true,
		} {
			f := newFixture(t, method, "for i in $(seq 12); do seq ${i}00 ${i}09 >$i; done")
			before := snapshot(t, f.project)
			_, err := f.store.Apply(f.run(script), ApplyOptions{SkipBlocked: true})
			must(t, err)
			if maps.Equal(snapshot(t, f.project), before) == applies {
				t.Errorf("%s: applied is %v", script, !applies)
			}
		}
	})
}

func TestHiddenFilesAreNotCopied(t *testing.T) {
	f := newFixture(t, Copy, "mkdir keys; echo hush >keys/k; echo hush >.env; echo open >other")
	active, err := f.store.Create(t.Context(), Options{ID: "run", Project: f.project, NoOverlayfs: true, Hidden: func(path string) bool {
		return path != f.project+"/other"
	}})
	must(t, err)
	wantSame(t, "the copy", snapshot(t, active.Mount.Source), map[string]string{"keys": "drwxr-xr-x", ".env": "-rw-r--r-- ", "other": "-rw-r--r-- open\n"})
	_, err = active.Finish()
	must(t, err)
	f.wantNoOverlays()
}

// These copies hold the secret and have no pins, as the first release's did.
func TestACopiedSecretStaysOutOfSight(t *testing.T) {
	for _, script := range []string{
		"mv conf config", "mv conf old; mkdir conf; echo x >conf/.env", "mv conf t; mv other conf; mv t other",
		"mkdir a; mv conf a; ln -s a/conf conf", "ln conf/.env twin", "mv conf/.env other/.keep",
	} {
		for _, rule := range []string{"conf/.env", "conf", "c*/.env"} {
			f := newFixture(t, Copy, "mkdir conf other; echo hush >conf/.env; echo 1 >other/.env; echo 2 >other/.keep")
			if f.protected = protect.New([]string{f.project + "/" + rule}, nil); strings.Contains(rule, "*") {
				f.protected = protect.New(nil, []string{f.project + "/" + rule})
			}
			id := f.run(script)
			shell(t, f.project, "echo hush again >conf/.env")
			var shown strings.Builder
			for _, terminal := range []bool{true, false} {
				_, err := f.store.Diff(id, &shown, DiffOptions{Terminal: terminal})
				must(t, err)
			}
			_, err := f.store.Apply(id, ApplyOptions{SkipBlocked: true})
			must(t, err)
			after := snapshot(t, f.project)
			if after["conf/.env"] != "-rw-r--r-- hush again\n" || strings.Count(fmt.Sprint(after, &shown), "hush") != 1 {
				t.Errorf("%s, with %s denied: %q\n%s", script, rule, after, &shown)
			}
		}
	}
}

func TestProjectReplacedByALink(t *testing.T) {
	f, outside := newFixture(t, Copy, "mkdir app"), tempDir(t)
	parent := f.project
	f.project += "/app"
	id := f.run("touch new")
	shell(t, parent, "mv app was; ln -s "+outside+" app")
	if _, err := f.store.Apply(id, ApplyOptions{}); err == nil {
		t.Error("the link was followed")
	}
	wantSame(t, "outside", snapshot(t, outside), nil)
	shell(t, parent, "rm app; mv was app")
	f.apply(id)
}

func TestWhatIsStaleStaysStale(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		f := newFixture(t, method, "")
		id := f.run("touch -t 200101010000 a.o; touch -t 200201010000 a.c; touch -t 200301010000 A.out")
		shell(t, f.project, "touch -t 200401010000 users")
		f.apply(id)
		shell(t, f.project, `test "$(ls -t | xargs)" = "A.out a.c a.o users"`)
	})
}

func TestChangedFileKeepsItsGroup(t *testing.T) {
	f := newFixture(t, Copy, "echo 1 >f")
	groups, err := os.Getgroups()
	must(t, err)
	group := slices.Max(append(groups, os.Getgid()))
	if os.Chown(f.project+"/f", -1, group+1) == nil {
		group++
	}
	must(t, os.Chown(f.project+"/f", -1, group))
	f.apply(f.run("echo 2 >>f"))
	shell(t, f.project, fmt.Sprintf(`test -n "$(find f -group %d)"`, group))
}

func TestLinksAreNeverFollowed(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		outside := tempDir(t)
		shell(t, outside, "echo secret >f")
		before := snapshot(t, outside)
		f := newFixture(t, method, "ln -s "+outside+" out; ln -s "+outside+"/f file; mkdir d; echo 1 >d/f")
		f.apply(f.run("rm -r out file d; mkdir out; echo x >out/f; echo x >file; ln -s " + outside + " d"))
		wantSame(t, "outside", snapshot(t, outside), before)
		wantSame(t, "inside", snapshot(t, f.project), map[string]string{"out": "drwxr-xr-x", "out/f": "-rw-r--r-- x\n", "file": "-rw-r--r-- x\n", "d": "link to " + outside})
	})
}

func TestOddFiles(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		f := newFixture(t, method, "mkdir kept; echo 1 >kept/f")
		want := snapshot(t, f.project)
		script := "mkfifo fifo; rm -r kept; mkfifo kept; touch suid .wh.kept; chmod 6755 suid; mkdir -p shut/in; touch shut/in/f; chmod 0 shut/in/f shut/in shut"
		if runtime.GOOS == "linux" {
			script += `; touch "$(printf '\377\\')"`
			want["\xff\\"] = "-rw-r--r-- "
		}
		f.apply(f.run(script + "; chmod 0 ."))
		want["suid"], want[".wh.kept"] = "-rwxr-xr-x ", "-rw-r--r-- "
		want["shut"], want["shut/in"], want["shut/in/f"] = "dr-x------", "dr-x------", "-r-------- "
		wantSame(t, "applied", snapshot(t, f.project), want)
		f.wantNoOverlays()
	})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	nest := func(depth int) func(string) {
		return func(view string) {
			folder, err := os.OpenRoot(view)
			must(t, err)
			must(t, errors.Join(folder.MkdirAll(strings.Repeat("some-folder-with-a-long-name/", depth), 0o755), folder.Close()))
		}
	}
	for want, fill := range map[string]func(string){
		"":            nest(maxDepth),
		"nested more": nest(1000),
		"GiB":         func(view string) { shell(t, view, "touch f"); must(t, os.Truncate(view+"/f", maxBytes+1)) },
	} {
		f := newFixture(t, Copy, "")
		id, view, finish := f.start()
		fill(view)
		if _, err := finish(); want == "" {
			must(t, err)
			f.apply(id)
		} else if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		} else {
			must(t, f.discard(id))
		}
		f.wantNoOverlays()
	}
}

func TestDiffFeedsGitApply(t *testing.T) {
	git := testneed.Program(t, "git", "git")
	eachMethod(t, func(t *testing.T, method Method) {
		const setUp = `seq 300 >long; printf a >bare; echo 1 >gone; echo 2 >'old name'; echo 3 >mode; echo 4 >tolink; echo 5 >emptied; : >empty; : >filled
			printf 'a\0' >binary; printf 'b\0' >dropped; ln -s a link; printf 'a\r\nb\r\n' >dos; echo 6 >tofolder; mkdir tofile; echo 7 >tofile/f`
		f, twin := newFixture(t, method, setUp), tempDir(t)
		shell(t, twin, setUp)
		id := f.run(`seq 300 | sed '1d;9d;15s/$/x/;22s/^/a/;100,104d;290s/.*/-- x/' >long; printf b >bare; mv 'old name' 'new "name"'; chmod 755 mode
			rm -r gone tolink link empty dropped tofolder tofile; ln -s mode tolink; ln -s b link; : >emptied; : >blank; echo x >filled; echo é >é
			seq 500 >>binary; printf 'a\r\nc\r\n' >dos; mkdir tofolder; echo 8 >tofolder/f; echo 9 >tofile; yes | head -c 4200000 >huge; echo x >"$(printf 'a\tb')"`)
		var patch bytes.Buffer
		_, err := f.store.Diff(id, &patch, DiffOptions{})
		must(t, err)
		apply := exec.Command("sh", "-c", `umask 022; "$0" apply`, git)
		apply.Dir, apply.Stdin, apply.Env = twin, &patch, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + os.DevNull}
		if output, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		f.apply(id)
		wantSame(t, "git apply differs from apply", snapshot(t, twin), snapshot(t, f.project))
	})
}

func TestDiffOnATerminal(t *testing.T) {
	f := newFixture(t, Copy, "echo 1 >a; echo 1 >both")
	id := f.run(`printf '\t\033[2J\r\n' >a; printf '\0' >b; echo 2 >both`)
	shell(t, f.project, "echo mine >both")
	var shown, piped strings.Builder
	_, err := f.store.Diff(id, &shown, DiffOptions{Terminal: true})
	must(t, err)
	for _, want := range []string{"-1\n+\t\\x1b[2J\\r\n", "/dev/null and b/b differ (0 -> 1 bytes)", "both [blocked: ", "-mine\n+2\n"} {
		if !strings.Contains(shown.String(), want) {
			t.Errorf("no %q in:\n%s", want, &shown)
		}
	}
	if blocked, err := f.store.Diff(id, &piped, DiffOptions{}); len(blocked) != 1 || strings.Contains(piped.String(), "mine") {
		t.Errorf("the patch would undo the user's edit (%v):\n%q", err, &piped)
	}
}

func FuzzRawText(f *testing.F) {
	f.Add("a\xff\n\"\\\u202e")
	f.Fuzz(func(t *testing.T, text string) {
		path := t.TempDir() + "/file"
		must(t, save(path, rawText(text)))
		if got, err := load[rawText](path); string(got) != text {
			t.Errorf("got %q (%v), want %q", got, err, text)
		}
	})
}

func BenchmarkCreate(b *testing.B) {
	store, project := NewStore(b.TempDir()), b.TempDir()
	for b.Loop() {
		active, err := store.Create(b.Context(), Options{ID: "run", Project: project})
		if err == nil {
			_, err = active.Finish()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
