//go:build linux

package workspace

import (
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	keepToken   = `echo ` + secret + ` >~/.cache/token`
	hasToken    = `test -s ~/.cache/token`
	hasNoToken  = `refused test -e ~/.cache/token`
	setAside    = "the old ones are set aside"
	readOnlyRun = "--sandbox=read-only"
)

func TestANewProjectAtAnOldPathGetsNoCaches(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		isPlain bool
		replace string
	}{
		"a clone of it":               {replace: `cd; git clone -q project copy; rm -rf project; git clone -q copy project`},
		"a copy with the same times":  {replace: `cd; cp -a project copy; rm -rf project; cp -a copy project`},
		"a clone in the same folder":  {replace: `git clone -q . ~/copy; rm -rf .git *; git clone -q ~/copy .`},
		"plain files in its folder":   {replace: `rm -rf .git *; put other`},
		"a plain folder":              {isPlain: true, replace: `cd; rmdir project; mkdir project`},
		"a clone in the plain folder": {isPlain: true, replace: `git init -q ~/other; git clone -q ~/other .`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := testnet.NewUserOnDisk(t, testnet.Ordinary)
			if !c.isPlain {
				makeRepository(t, u)
			}
			inside(u, keepToken)
			inside(u, keepToken, readOnlyRun)
			outside(u, c.replace)

			notice := inside(u, hasNoToken+"; put ~/.cache/new").WantStderr(setAside).Stderr
			inside(u, hasNoToken, readOnlyRun).WantAbsent(setAside)
			_, undo, _ := strings.Cut(notice, "brings them back: ")
			outside(u, undo)
			inside(u, hasToken).WantAbsent(setAside)
			inside(u, hasToken, readOnlyRun)
		})
	}
}

func TestTheSameProjectKeepsItsCaches(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		u.WriteFile("first", "")
		inside(u, keepToken)
		makeRepository(t, u)
		inside(u, hasToken)
		outside(u, `git commit -q --amend -m other; git switch -qc topic; git gc -q --prune=now; git init -q; git remote add origin ~/far
			chmod 700 .; touch -d 2001-01-01 . .git; git worktree add -q ~/tree main; cd; mv project away; mv away project`)
		inside(u, hasToken).WantAbsent(setAside)

		tree := u.WithDir("~/tree")
		inside(tree, keepToken)
		outside(tree, `git worktree repair; git commit -q --allow-empty -m more`)
		inside(tree, hasToken)

		empty := u.WithDir(u.Mkdir("~/empty"))
		inside(empty, keepToken+"; git init -q")
		inside(empty, hasToken)
	})
}

func TestRunsThatStartTogetherSetCachesAsideOnce(t *testing.T) {
	t.Parallel()
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	const replace = `cd; rmdir project; mkdir project`
	inside(u, "true")
	outside(u, replace)
	inside(u, keepToken).WantAbsent(setAside) // there was nothing to keep
	outside(u, replace)
	said := outside(u, `for i in 1 2 3 4; do egressbox run -- sh -c "test ! -e ~/.cache/token && touch ~/.cache/$i" & done; wait`).Stderr
	if count := strings.Count(said, setAside); count != 1 {
		t.Errorf("%d notices:\n%s", count, said)
	}
	inside(u, `same "$(echo $(ls ~/.cache))" "1 2 3 4"`)
}
