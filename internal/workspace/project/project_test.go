//go:build unix

package project

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// newHome runs a shell script in a new home folder.
func newHome(t *testing.T, script string) string {
	t.Helper()
	testneed.Program(t, "git", "git")
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return home
}

func TestFind(t *testing.T) {
	home := newHome(t, `
		git config --global user.name Test; git config --global user.email test@example.com
		for r in app lib; do git init -q $r; git -C $r commit --allow-empty -m first; done
		git init -q .
		git -C app worktree add ../tree; git -C app -c protocol.file.allow=always submodule add ../lib sub
		mkdir -p app/src/deep plain stolen stolen-sub direct linked pipe huge app/spoiled/.git shared/mine worktrees/own/sub
		cp tree/.git stolen/; echo "gitdir: ../app/.git/modules/sub" >stolen-sub/.git; echo "gitdir: ../app/.git" >direct/.git
		ln -s ../app/.git linked/.git; mkfifo pipe/.git; head -c 100000 /dev/zero >huge/.git
		git init -q redirected; echo ../../app/.git >redirected/.git/commondir
		git clone -q --bare app bare.git; git -C bare.git worktree add one; git -C tree -c protocol.file.allow=always submodule add ../lib sub
		git init -q --bare dressed; mkdir dressed/sub; echo "gitdir: .." >dressed/sub/.git; git config -f dressed/config core.worktree sub
		git init -q shared; chmod +t shared
		cd worktrees/own; echo "gitdir: .." >sub/.git; echo "$PWD/sub/.git" >gitdir; echo ../../app/.git >commondir`)
	for dir, want := range map[string]string{ // root, git folder, common folder, and ! for a notice
		"app":               "app app/.git app/.git",
		"app/src/deep":      "app app/.git app/.git",
		"tree":              "tree app/.git/worktrees/tree app/.git",
		"app/sub":           "app/sub app/.git/modules/sub app/.git/modules/sub",
		"redirected":        "redirected redirected/.git redirected/.git",
		"bare.git/one":      "bare.git/one bare.git/worktrees/one bare.git",
		"tree/sub":          "tree/sub app/.git/worktrees/tree/modules/sub app/.git/worktrees/tree/modules/sub",
		"dressed/sub":       "dressed/sub !",
		"plain":             "plain",
		"shared/mine":       "shared/mine",
		".":                 "",
		"..":                "",
		"stolen":            "stolen !",
		"stolen-sub":        "stolen-sub !",
		"direct":            "direct !",
		"linked":            "linked !",
		"pipe":              "pipe !",
		"huge":              "huge !",
		"app/spoiled":       "app/spoiled !",
		"worktrees/own/sub": "worktrees/own/sub !",
	} {
		p, err := Find(filepath.Join(home, dir), home)
		got := strings.ReplaceAll(p.Root+" "+p.GitDir+" "+p.CommonDir+strings.Repeat(" !", len(p.Notices)), home+"/", "")
		if got = strings.Join(strings.Fields(got), " "); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", dir, got, err, want)
		}
	}
	if _, err := Find(filepath.Join(home, "absent"), home); err == nil {
		t.Error("an absent working folder was accepted")
	}
}

func TestRemotesAndUser(t *testing.T) {
	home := newHome(t, `git init -q work/app; cd work/app
		git remote add origin https://example.com/a.git; git remote set-url --push origin git@example.com:a.git; git remote add again https://example.com/a.git
		git config --global user.name ' Zoë "#1" \ '; git config --global user.email home@example.com
		git config --global includeIf.gitdir:~/work/.path .work; git config -f ~/.work user.email work@example.com
		git config --global includeIf.gitdir:~/play/.path .play; git config -f ~/.play user.email play@example.com
		git config -f ~/.work include.path .work`)
	p, err := Find(filepath.Join(home, "work/app"), home)
	if want := []string{"https://example.com/a.git", "git@example.com:a.git"}; err != nil || !slices.Equal(p.Remotes(), want) {
		t.Errorf("got %q, %v", p.Remotes(), err)
	}
	for trusted, email := range map[bool]string{true: "work@example.com", false: "home@example.com"} {
		user := p.User(home, func(string) string { return "" }, func(string) bool { return trusted })
		if user.Name != ` Zoë "#1" \ ` || user.Email != email {
			t.Errorf("got %q <%s>, want <%s>", user.Name, user.Email, email)
		}
	}
}

func TestConditionalIncludes(t *testing.T) {
	for condition, holds := range map[string]bool{
		"gitdir:~/work/": true, "gitdir:~/play/": false,
		"hasconfig:remote.*.url:git@example.com:work/**": true, "hasconfig:remote.*.url:git@example.com:play/**": false,
	} {
		home := filepath.Join(newHome(t, `HOME="$HOME/[me]"; git init -q ~/work/app; git -C ~/work/app remote add origin git@example.com:work/app.git
			git config --global 'includeIf.`+condition+`.path' .work; git config -f ~/.work user.name Work`), "[me]")
		p, err := Find(filepath.Join(home, "work/app"), home)
		if user := p.User(home, func(string) string { return "" }, func(string) bool { return true }); err != nil || (user.Name == "Work") != holds {
			t.Errorf("%s: got %q, %v", condition, user.Name, err)
		}
	}
}

func TestParseConfig(t *testing.T) {
	got := parseConfig("\ufeff# c\r\n[Core] bare\r\n[remote \"A\\\"b\"]\n URL = a \\\n b ; c\n[x.y]\nk=\" q \"\nbad = \"\nlost = 1")
	want := []Setting{{"core", "", "bare", ""}, {"remote", `A"b`, "url", "a  b"}, {"x", "y", "k", " q "}}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParseConfig(f *testing.F) {
	for _, seed := range []string{"[a \"b\"]\nc = \"d\\n\" # e", "[", "a=\\", "\"\n[core]\npager=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseConfig(text)
		if got := parseConfig(string(User{Name: text}.Config())); text != "" && !slices.Equal(got, []Setting{{"user", "", "name", text}}) {
			t.Errorf("the name %q came back as %q", text, got)
		}
	})
}
