//go:build unix

package project

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestIgnoresAgreesWithGit(t *testing.T) {
	testneed.Program(t, "git", "git")
	root, userFile := t.TempDir(), filepath.Join(t.TempDir(), "ignore")
	sh := func(script string) string {
		command := exec.Command("sh", "-ec", script, "sh", userFile)
		command.Dir, command.Env = root, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		output, err := command.Output()
		if err != nil {
			t.Fatal(script, err)
		}
		return string(output)
	}
	sh(`git init -q; git config core.ignorecase false; mkdir -p .git/info
		for d in . a a/a a/b b b/a/b; do mkdir -p $d; for f in x x.o '{x,y}' '#x' '!x' 'x ' ab; do touch "$d/$f"; done; done; git add a/x.o b/a/b/x`)
	place, err := Find(root, "/nowhere")
	if err != nil {
		t.Fatal(err)
	}
	patterns := strings.Split(`a|a/|/a|b/|/b/|x|x/|/x|*.o|*|/*|*/|a/*|a/**|a/**/|**/b|**/a/x|a/**/x|a/b|a**|?|??|[a-b]|[!a]|[^x]*|{x,y}|#x|\#x|\!x|x\ |x  |*/x|**|/|x.?`, "|")
	random, ignored := rand.New(rand.NewPCG(1, 1)), 0
	for range 150 {
		var texts []string
		for _, file := range []string{userFile, root + "/.git/info/exclude", root + "/.gitignore", root + "/a/.gitignore"} {
			text := []string{"", "\ufeff"}[random.IntN(2)]
			for range random.IntN(3) {
				text += []string{"", "", "!"}[random.IntN(3)] + patterns[random.IntN(len(patterns))] + []string{"\n", "\r\n"}[random.IntN(2)]
			}
			texts, err = append(texts, text), errors.Join(err, os.WriteFile(file, []byte(text), 0o600))
		}
		want := strings.Split(sh(`git -c core.excludesFile="$1" ls-files -zoi --exclude-standard`), "\x00")
		ignores := place.Ignores(userFile)
		err = errors.Join(err, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			if name == ".git" {
				return fs.SkipDir
			}
			if _, got := ignores.Find(name, false); err == nil && !entry.IsDir() && got != slices.Contains(want, name) {
				t.Fatalf("%q: got %t, with %q", name, got, texts)
			}
			return err
		}))
		if ignored += len(want) - 1; err != nil {
			t.Fatal(err)
		}
	}
	if ignored < 1000 {
		t.Errorf("only %d paths were ignored", ignored)
	}

	sh(`: >"$1"; : >.git/info/exclude; echo '*.o' >.gitignore; echo '![[:alpha:]].o' >a/.gitignore; git init -q b/a; mkdir big; head -c 300000 /dev/zero >big/.gitignore`)
	for name, want := range map[string]bool{"b/y.o": true, "a/y.o": false, "b/a/y.o": false, "big/y.o": false} {
		if _, got := place.Ignores("").Find(name, false); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
