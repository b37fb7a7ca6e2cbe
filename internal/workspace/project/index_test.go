package project

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func TestGitlinksAreReadFromEveryKindOfIndex(t *testing.T) {
	program := testneed.Program(t, "git", "git")
	want := []string{"a/sub", "a/sub2", strings.Repeat("long/", 900) + "sub", "z é"}
	for format, hashLength := range map[string]int{"sha1": 40, "sha256": 64} {
		dir := t.TempDir()
		git := func(input string, args ...string) {
			t.Helper()
			cmd := exec.Command(program, args...)
			cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(input), []string{"HOME=" + dir}
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("git %q: %v\n%s", args, err, output)
			}
		}
		line := func(mode, path string) string {
			return mode + " " + strings.Repeat("1", hashLength) + "\t" + path + "\n"
		}
		git("", "init", "--object-format="+format)
		var entries strings.Builder
		for length := range 200 {
			entries.WriteString(line("100644", fmt.Sprintf("a/%0*d", length+1, length)))
		}
		for _, path := range want {
			entries.WriteString(line("160000", path))
		}
		git(entries.String(), "update-index", "--index-info")
		for _, change := range []string{"--index-version=2", "--skip-worktree a/0", "--index-version=4", "--split-index"} {
			git("", append([]string{"update-index"}, strings.Fields(change)...)...)
			if got, err := Gitlinks(dir + "/.git"); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %.80q (%v)", format, change, got, err)
			}
		}
		git(line("160000", "a/01"), "update-index", "--index-info")
		if got, _ := Gitlinks(dir + "/.git"); !slices.Contains(got, "a/01") {
			t.Errorf("%s: a file that became a submodule in a split index is missed", format)
		}
	}
}

func TestASmallIndexCannotListPathsWithoutBound(t *testing.T) {
	gitlink := strings.Repeat("\x00", 24) + "\x00\x00\xe0\x00" + strings.Repeat("\x00", 32) + "\x0f\xff"
	name := strings.Repeat("n", 30_000)
	for repeats, isTooLarge := range map[int]bool{10: false, maxPathBytes / len(name): true} {
		gitDir := t.TempDir()
		index := "DIRC\x00\x00\x00\x04\xff\xff\xff\xff" + gitlink + "\x00" + name + "\x00" + strings.Repeat(gitlink+"\x00\x00", repeats)
		if err := os.WriteFile(filepath.Join(gitDir, "index"), []byte(index), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Gitlinks(gitDir); (err != nil) != isTooLarge || !slices.Equal(got, []string{name}) {
			t.Errorf("%d repeats: got %d paths (%v)", repeats, len(got), err)
		}
	}
}

func FuzzParseIndex(f *testing.F) {
	entry := strings.Repeat("\x00", 24) + "\x00\x00\xe0\x00" + strings.Repeat("\x00", 32) + "\x00\x01"
	f.Add([]byte("DIRC\x00\x00\x00\x02\xff\xff\xff\xff" + entry + "a\x00"))
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + entry + "\x00a\x00" + entry + "\xff\x7fb\x00"))
	f.Fuzz(func(t *testing.T, index []byte) {
		if paths, _ := parseIndex(bufio.NewReader(bytes.NewReader(index)), 20, true); len(paths) > len(index)/len(entry) {
			t.Errorf("%d bytes gave %d paths", len(index), len(paths))
		}
	})
}
