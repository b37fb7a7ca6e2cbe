//go:build linux || darwin

package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// An editor writes scripts of edits to the paths that a tree has. No two writes have the same content.
type editor struct {
	*testing.T
	random *rand.Rand
	writes int
}

func (e *editor) edit(top, who string, count int) string {
	edits := []string{
		`echo $3 >"$1"`, `echo $3 >"$1/$4"`, `echo $3 >>"$1"`, `printf "\0$3" >>"$1"`, `echo $3 >t; mv t "$1"; rm -f t`, `mkdir -p "$1/$4"`,
		`rm -r "$1"`, `rm -r "$1" && echo $3 >"$1"`, `rm -r "$1" && mkdir "$1"`, `chmod 755 "$1"`, `rm -r "$1" && ln -s nowhere/$3 "$1"`,
		`mv "$1" "$2/$4"`, `mv "$1" "$1$4"`, `mv "$1" "$2$4" && echo $3 >>"$2$4"`,
		`mv "$1" s && { mv "$2" "$1" && mv s "$2" || mv s "$1"; }; touch "$1/t"; rm "$1/t"`,
		`mv "${1%/*}" s && { mv "${2%/*}" "${1%/*}"; mv s "${2%/*}$4"; }; touch "${1%/*}/t"; rm "${1%/*}/t"`,
	}
	paths := append(slices.Sorted(maps.Keys(snapshot(e.T, top))), "new")
	var script string
	for range count {
		e.writes++
		script += fmt.Sprintf("set -- '%s' '%s' %s%d. %c; { %s; } 2>/dev/null || true\n",
			paths[e.random.IntN(len(paths))], paths[e.random.IntN(len(paths))], who, e.writes, 'a'+e.random.IntN(3), edits[e.random.IntN(len(edits))])
	}
	shell(e.T, top, script)
	return "# " + who + "\n" + script
}

// tracked leaves of a snapshot what git knows: links, and files with one bit of their mode.
func tracked(tree map[string]string) map[string]string {
	files := map[string]string{}
	for name, text := range tree {
		switch text[0] {
		case 'l':
			files[name] = text
		case '-':
			files[name] = text[3:4] + text[10:]
		}
	}
	return files
}

// gitApply gives a run's piped diff to git in a twin of the project, and returns the twin's snapshot.
func (f *fixture) gitApply(id string) (twin map[string]string, refusal error) {
	var patch bytes.Buffer
	_, err := f.store.Diff(id, &patch, DiffOptions{})
	must(f.t, err)
	folder := tempDir(f.t)
	shell(f.t, folder, "cp -RPp '"+f.project+"/.' .")
	apply := exec.Command(testneed.Program(f.t, "git", "git"), "apply")
	apply.Dir, apply.Stdin, apply.Env = folder, &patch, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + os.DevNull}
	if output, err := apply.CombinedOutput(); err != nil {
		refusal = fmt.Errorf("%w: %s", err, output)
	}
	return snapshot(f.t, folder), refusal
}

func TestBothSidesEdit(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a thousand programs")
	}
	const setUp = `for d in a b 'c d' a/a b/a; do mkdir "$d"; for f in b c; do echo "old $d $f" >"$d/$f"; done; done`
	eachMethod(t, func(t *testing.T, method Method) {
		var conflicts, clean, patched int
		for seed := range uint64(30) {
			f, e := newFixture(t, method, setUp), editor{T: t, random: rand.New(rand.NewPCG(seed, 2))}
			start := snapshot(t, f.project)
			id, view, finish := f.start()
			story := fmt.Sprintln("seed", seed) + e.edit(view, "run", 1+e.random.IntN(6)) + e.edit(f.project, "host", e.random.IntN(4))
			shell(t, view, "echo run >last")
			_, err := finish()
			must(t, err)
			story += e.edit(f.project, "later", e.random.IntN(3))
			before := snapshot(t, f.project)
			twin, refusal := f.gitApply(id)

			_, err = f.store.Apply(id, ApplyOptions{})
			if _, blocked := errors.AsType[*BlockedError](err); blocked {
				conflicts++
				wantSame(t, story+"a blocked apply wrote", snapshot(t, f.project), before)
				_, err = f.store.Apply(id, ApplyOptions{SkipBlocked: true})
			} else {
				clean++
			}
			if err != nil {
				t.Fatal(story, err)
			}
			after := snapshot(t, f.project)
			for name, text := range before {
				if text[0] != 'd' && text != start[name] && after[name] != text {
					t.Fatalf("%sthe host's %s held %q, and now %q", story, name, text, after[name])
				}
			}
			if refusal == nil {
				patched++
				wantSame(t, story+"git apply differs from apply", tracked(twin), tracked(after))
			} else {
				wantSame(t, story+"git apply stopped part way: "+refusal.Error(), twin, before)
			}
		}
		if conflicts < 5 || clean < 5 || patched < 20 {
			t.Errorf("the seeds give %d conflicts, %d clean applies and %d patches", conflicts, clean, patched)
		}
	})
}

func TestGitRefusesAPatchThatItCouldNotFinish(t *testing.T) {
	eachMethod(t, func(t *testing.T, method Method) {
		for script, refused := range map[string]bool{
			"rm -r hollow; echo x >hollow": true, "chmod 755 locked; echo x >locked/f; chmod 555 locked": true,
			"rm -r full; echo x >full": false, "rmdir hollow/in; echo x >hollow/in": false, "rm -r hollow": false,
		} {
			f := newFixture(t, method, "mkdir -p hollow/in full/in locked; echo 1 >a; echo 2 >hollow/f; echo 3 >full/in/f; chmod 555 locked")
			id, before := f.run("rm a; "+script), snapshot(t, f.project)
			twin, refusal := f.gitApply(id)
			f.apply(id)
			switch {
			case refused != (refusal != nil), refused && !strings.Contains(refusal.Error(), "without header"):
				t.Errorf("%s: %v", script, refusal)
			case refused:
				wantSame(t, script, twin, before)
			default:
				wantSame(t, script, tracked(twin), tracked(snapshot(t, f.project)))
			}
		}
	})
}
