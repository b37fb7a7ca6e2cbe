//go:build linux || darwin

package overlay

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

func TestARunCannotHideInTheFold(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	f := newFixture(t, Copy, `git init -q; printf 'node_modules\ndist/\n*.o\n.*\nlocal.js\n' >.gitignore
		mkdir src dist cache; echo '*' >cache/.gitignore; ln -s cache link; echo 1 | tee src/a dist/tracked dist/shared .env local.js >src/moved; echo m >>src/moved
		git add src; git add -f dist/tracked`)
	id := f.run(`mkdir -p node_modules/p/.vscode .claude .vscode sneak src/deep; echo BULK | tee node_modules/p/i.js node_modules/p/.vscode/x a.o src/b.o >dist/out
		ln -s p/i.js node_modules/bin; ln -s ../../outside node_modules/up; ln -s /etc/passwd dist/abs; mv src/moved node_modules/moved
		echo src >>.gitignore; echo '*' | tee sneak/.gitignore >src/deep/.gitignore; rm link; mkdir link
		for file in src/a src/deep/x sneak/x link/x dist/tracked dist/shared .env local.js .claude/settings.local.json .vscode/tasks.json; do echo "see $file" >>$file; done`)
	shell(t, f.project, "echo mine >dist/shared")
	place, err := project.Find(f.project, "/nowhere")
	must(t, err)
	diff := func(options DiffOptions) string {
		var out strings.Builder
		options.Ignores = place.Ignores("")
		_, err := f.store.Diff(id, &out, options)
		must(t, err)
		return out.String()
	}
	shown := diff(DiffOptions{Terminal: true})
	for _, want := range []string{
		"+see src/a\n", "+see src/deep/x\n", "+see sneak/x\n", "+see link/x\n", "+see dist/tracked\n", "+see dist/shared\n", "+see .env\n", "+see local.js\n",
		"+see .claude/settings.local.json\n", "+see .vscode/tasks.json\n", "+src\n", "b/sneak/.gitignore\n", "+../../outside\n", "+/etc/passwd\n", "--- a/src/moved\n+++ /dev/null\n",
		"\n# Not shown, since git ignores them: .claude/ (1 new), *.o in 2 places (2 new), dist/ (1 new), node_modules/ (7 new). To see them: egressbox changes diff " + id + " -- PATH\n",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("want %q", want)
		}
	}
	if t.Failed() || strings.Contains(shown, "BULK") {
		t.Errorf("the diff is:\n%s", shown)
	}
	for want, options := range map[int]DiffOptions{5: {}, 2: {Terminal: true, Paths: Paths{"node_modules"}}} {
		if shown := diff(options); strings.Count(shown, "+BULK\n") != want || strings.Contains(shown, "Not shown") {
			t.Errorf("want %d files of bulk in:\n%s", want, shown)
		}
	}
}
