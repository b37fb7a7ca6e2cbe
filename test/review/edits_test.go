//go:build linux

package review_test

import (
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// randomEdits returns a script. An edit that does not fit the tree fails, and the script goes on.
func randomEdits(random *rand.Rand, count int) string {
	edits := []string{
		`mkdir -p "$1"`, `mkdir -p "$1"`, `echo $3 >"$1"`, `echo $3 >"$1"`, `echo $3 >>"$1"`, `ln -sT a "$1"`, `rm -r "$1"`,
		`rm -r "$1" && mkdir -m 750 "$1"`, `chmod 751 "$1"`, `sed -i s/^/x/ "$1"`, `[ -e "$2" ] || [ -L "$2" ] || mv -T "$1" "$2"`,
	}
	path := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "b", "c d"}[random.IntN(3)]
		}
		return strings.Join(parts, "/")
	}
	var script strings.Builder
	for range count {
		fmt.Fprintf(&script, "set -- '%s' '%s' %d; { %s; } 2>/dev/null || true\n", path(), path(), random.IntN(6), edits[random.IntN(len(edits))])
	}
	return script.String()
}

func TestApplyEqualsDirectEdits(t *testing.T) {
	forEachMethod(t, func(t *testing.T, u *testnet.User, announced string) {
		seed := fnv.New64a()
		seed.Write([]byte(t.Name()))
		random := rand.New(rand.NewPCG(seed.Sum64(), 0))
		direct := u.WithDir(u.Mkdir("~/direct"))
		// Each round starts from the tree that the last one left.
		for round := range 8 {
			script, before := randomEdits(random, 30)+fmt.Sprintf("echo %d >round", round), snapshot(t, u.Project)
			shell(direct, script)
			onOverlay(u, script).WantStatus(0).WantStderr(announced)
			wantSame(t, "the run wrote to the project:\n"+script, snapshot(t, u.Project), before)
			u.Run("changes", "apply").WantStatus(0)
			wantSame(t, "the apply differs from:\n"+script, snapshot(t, u.Project), snapshot(t, u.Path("~/direct")))
		}
		wantNoRuns(t, u)
	})
}

// snapshot maps each path to its mode and content.
func snapshot(t *testing.T, top string) map[string]string {
	t.Helper()
	all := map[string]string{}
	err := filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top {
			return err
		}
		text := info.Mode().String()
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			text, err = os.Readlink(path)
			text = "link to " + text
		case 0:
			var content []byte
			content, err = os.ReadFile(path)
			text += " " + string(content)
		}
		all[path[len(top)+1:]] = text
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func wantSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("%s\n got %q\nwant %q", what, got, want)
	}
}
