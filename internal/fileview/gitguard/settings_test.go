//go:build unix

package gitguard

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRepository returns a checker whose baseline is a config with this text, and which no mount holds.
func newRepository(t *testing.T, config string) (c *Checker, path string) {
	root := filepath.Join(hosttrust.Resolve(t.TempDir()).Path, "project")
	gitDir := root + "/.git"
	must(t, os.MkdirAll(gitDir+"/objects", 0o700))
	must(t, os.WriteFile(gitDir+"/HEAD", nil, 0o600))
	must(t, os.WriteFile(gitDir+"/config", []byte(config), 0o600))
	survey, err := Take(project.Project{Root: root, GitDir: gitDir, CommonDir: gitDir}, false)
	must(t, err)
	return NewChecker(survey.Baseline, hosttrust.Record{}), gitDir + "/config"
}

func TestWhichSettingsStay(t *testing.T) {
	const before = "[core]\n\tpager = less # mine\n[remote \"origin\"]\n\turl = ./theirs\n"
	c, path := newRepository(t, before)
	for added, stays := range map[string]bool{
		`[branch "a"] remote = origin`: true, `[branch "a"] remote = .`: true, `[Branch "a"] Merge = refs/heads/a`: true, `[core] pager = less`: true,
		`[remote "a"] url = https://example.com/a`: true, `[remote "a"] url = git@example.com:a/b`: true, `[remote "a"] url = ssh://[::1]/a`: true,
		`[remote "a"] url = ../sibling`: true, `[submodule "a"] url = file:///srv/a`: true, `[submodule "a"] update = rebase`: true,

		`[core] pager = more`: false, `[core] hooksPath = x`: false, `[core] sshCommand = x`: false, `[core] worktree = /`: false, `[alias] a = !x`: false,
		`[include] path = x`: false, `[filter "a"] clean = x`: false, `[credential] helper = x`: false, `[url "ext::x"] insteadOf = https:`: false,
		`[core "a"] bare = true`: false, `[remote "a"] uploadpack = x`: false, `[protocol] allow = always`: false, `[unknown] key`: false,
		`[branch "a"] remote = folder`: false, `[remote "a"] url = ext::x`: false, `[remote "a"] url = helper://x`: false, `[remote "a"] url = inner`: false,
		`[remote "a"] pushurl = ../project/inner`: false, `[remote "a"] url = ~/a`: false, `[remote "a"] url = -oProxyCommand=x:y`: false,
		`[remote "a"] url = file:///%61`: false, `[remote "a"] url = ./a:b`: false, `[submodule "a"] update = !x`: false, `[core] "`: false,
	} {
		must(t, os.WriteFile(path, []byte(before+added+"\n"), 0o600))
		result := c.Check()
		after, err := os.ReadFile(path)
		must(t, err)
		if strings.Contains(string(after), added) != stays || result.Corrected == stays || !strings.HasPrefix(string(after), before) {
			t.Errorf("%s: want stays = %t, got %q and:\n%s", added, stays, result.Notices, after)
		}
	}
}

// Whatever the text, git itself finds no program in what is left of it.
func TestGitReadsNoProgramFromACorrectedConfig(t *testing.T) {
	git := testneed.Program(t, "git", "git")
	c, path := newRepository(t, "")
	pieces := []string{
		"[core]", "[core]", "[user]", `[branch "`, `[core.`, `"]`, "]", "pager", "pager = x", "name = ", "bare", "merge=", "=",
		"\n", "\n", "\r", "\r\n", "\\", "\\\n", `"`, "#", ";", " ", "\t", "\x00", "\ufeff", "\v", ".",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		text := "[user]\n"
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		must(t, os.WriteFile(path, []byte(text+"\n[core]pager=x\n"), 0o600))
		c.Check()
		// git lists what comes before a fault, too.
		listed, _ := exec.Command(git, "config", "--file", path, "--name-only", "--list").Output()
		if strings.Contains("\n"+string(listed), "\ncore.pager\n") {
			t.Fatalf("%q left:\n%s", text, listed)
		}
	}
}
