//go:build unix

package project

import (
	"maps"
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
	user := p.User(trustingHost(home))
	if got := inForce(user.Settings); got["user.name"] != ` Zoë "#1" \ ` || got["user.email"] != "work@example.com" || len(user.Faults) != 1 {
		t.Errorf("got %q, with the faults %q; want one, for the cycle", got, user.Faults)
	}
}

func trustingHost(home string) UserHost {
	return UserHost{Home: home, Getenv: func(string) string { return "" }, Refuse: func(_, _ string) error { return nil }}
}

func inForce(settings []UserSetting) map[string]string {
	values := map[string]string{}
	for _, s := range settings {
		if s.Holds {
			values[s.Name()] = s.Value
		}
		maps.Copy(values, inForce(s.Included))
	}
	return values
}

func TestSubmoduleURLsAreThoseThatGitWouldRecord(t *testing.T) {
	for _, origin := range []string{"https://example.com/team/app.git", "https://example.com/team/app/", "git@example.com:team/app.git", "ssh://git@example.com:2222/team/app", "/srv/team/app", ""} {
		home := newHome(t, `git init -q app; cd app; [ -z '`+origin+`' ] || git remote add origin '`+origin+`'
			n=0; for url in ../lib.git ../../other/lib ./inner/ https://example.org/lib; do n=$((n+1))
				git config -f .gitmodules submodule.s$n.path s$n; git config -f .gitmodules submodule.s$n.url $url
				git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,s$n
			done; git config -f .gitmodules submodule.s1.update none
			cp .git/config ../before; git submodule -q init; mv .git/config ../after; cp ../before .git/config`)
		p, err := Find(filepath.Join(home, "app"), home)
		got, want := p.SubmoduleSettings(), readConfig(filepath.Join(home, "after"))[len(p.ownSettings()):]
		if err != nil || len(got) != len(want) || slices.ContainsFunc(want, func(s Setting) bool { return !slices.Contains(got, s) }) {
			t.Errorf("%s: got %v, %v; want %v", origin, got, err, want)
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
		if name := inForce(p.User(trustingHost(home)).Settings)["user.name"]; err != nil || (name == "Work") != holds {
			t.Errorf("%s: got %q, %v", condition, name, err)
		}
	}
}

func TestParseConfig(t *testing.T) {
	got := parseConfig("\ufeff# c\r\n[Core] bare\r\n[remote \"A\\\"b\"]\n URL = a \\\n b ; c\n[x.y]\nk=\" q \"\nbad = \"\nlost = 1")
	want := []Setting{{"core", "", "bare", "", true}, {"remote", `A"b`, "url", "a  b", false}, {"x", "y", "k", " q ", false}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzParseConfig(f *testing.F) {
	for _, seed := range []string{"[a \"b\"]\nc = \"d\\n\" # e", "[", "a=\\", "\"\n[core]\npager=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parseConfig(text)
		want := []Setting{{Section: "user", Key: "name", Value: text}, {Section: "a", Subsection: `"\`, Key: "b", Bare: true}}
		if got := parseConfig(string(FormatConfig(want))); !strings.Contains(text, "\x00") && !slices.Equal(got, want) {
			t.Errorf("the name %q came back as %+v", text, got)
		}
	})
}
