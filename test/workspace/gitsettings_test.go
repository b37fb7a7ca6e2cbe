//go:build linux

package workspace

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// hook writes a program that refuses while the work tree holds a file named forbidden.
const hook = `hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntest ! -e forbidden\n' >"$1"; chmod +x "$1"; }; `

// commitIsGuarded succeeds if such a hook runs.
const commitIsGuarded = `put forbidden; refused git commit --allow-empty -m no; rm forbidden; git commit -q --allow-empty -m yes; `

func TestTheUsersHooksRefuseACommitInsideToo(t *testing.T) {
	t.Parallel()
	testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		outside(u, hook+`hook ~/hooks/pre-commit; git config --global core.hooksPath '~/hooks'; cp ~/.gitconfig ~/before`)
		got := inside(u, commitIsGuarded+`git config --list; cat ~/.gitconfig
			refused put ~/hooks/pre-commit; refused put ~/hooks/pre-push; refused git config --global core.hooksPath x`, "--git-write")
		wantEqual(t, "standard error", got.Stderr, "")
		outside(u, `cmp ~/.gitconfig ~/before; same "$(git log -1 --format=%s)" yes`)
	})
}

func TestHooksAreFoundWhereverTheUserKeepsThem(t *testing.T) {
	for name, setUp := range map[string]string{
		"an include":    `hook ~/h/pre-commit; git config -f ~/more core.hooksPath ~/h; git config --global include.path more`,
		"by folder":     `hook ~/h/pre-commit; git config -f ~/more core.hooksPath ~/h; git config --global 'includeIf.gitdir:~/project/.path' more`,
		"by branch":     `hook ~/h/pre-commit; git config -f ~/more core.hooksPath ~/h; git config --global includeIf.onbranch:main.path '~/more'`,
		"by remote":     `hook ~/h/pre-commit; git config -f ~/more core.hooksPath ~/h; git remote add o https://example.com/a; git config --global 'includeIf.hasconfig:remote.*.url:https://example.com/**.path' more`,
		"linked":        `hook ~/dotfiles/check; mkdir ~/h; ln -s ../dotfiles/check ~/h/commit-msg; git config --global core.hooksPath ~/h; mv ~/.gitconfig ~/dotfiles/; ln -s dotfiles/.gitconfig ~`,
		"beside logins": `hook ~/.config/git/pre-commit; git config --global core.hooksPath ~/.config/git; mv ~/.gitconfig ~/.config/git/config; cp ~/.config/git/config ~/.config/git/credentials`,
		"as husky does": `hook .husky/_/pre-commit; git config core.hooksPath .husky/_`,
	} {
		t.Run(name, func(t *testing.T) {
			u := testnet.NewParallelUser(t)
			makeRepository(t, u)
			outside(u, hook+setUp)
			wantEqual(t, "standard error", inside(u, commitIsGuarded+`grep -rs what-the ~ || :`, "--git-write").Stderr, "")
		})
	}
}

func TestHooksThatVariablesChooseRunInside(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	outside(u, hook+`hook ~/h/pre-commit; git config -f ~/system core.hooksPath ~/h`)
	for _, variables := range [][]string{
		{"GIT_CONFIG_SYSTEM=" + u.Path("~/system")},
		{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.hooksPath", "GIT_CONFIG_VALUE_0=" + u.Path("~/h")},
		// The secret takes the count with it.
		{"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=core.hooksPath", "GIT_CONFIG_VALUE_0=~/h", "GIT_CONFIG_KEY_1=http.extraHeader", "GIT_CONFIG_VALUE_1=Authorization: x"},
	} {
		inside(u.WithEnv(variables...), commitIsGuarded+"true", "--git-write")
	}
}

func TestTheUsersOtherGuardsHold(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/attributes", "*.env filter=redact\n*.nb filter=absent\n")
	u.WriteFile("~/template/info/exclude", "*.mine\n")
	u.WriteFile("~/message", "from the template\n")
	u.WriteFile("~/elsewhere", "[user]\nemail = wrong@example.com\n")
	u.WriteFile("~/.config/git/config", `[core]
		attributesFile = ~/attributes
		[filter "redact"]
		clean = ~/bin/redact
		[filter "absent"]
		clean = sh ~/bin/redact
		[init]
		templateDir = ~/template
		[commit]
		template = ~/message
		[transfer]
		fsckObjects
		[protocol "file"]
		allow = never
		[push]
		default = nothing
		[url "no-push://"]
		pushInsteadOf = https://example.com/
		[includeIf "gitdir:~/project/other/"]
		path = ~/elsewhere`)
	outside(u, hook+`hook ~/template/hooks/pre-commit; mkdir ~/bin; printf '#!/bin/sh\necho redacted\n' >~/bin/redact; chmod +x ~/bin/redact
		cp ~/bin/redact ~/bin/script; git config --global filter.absent.clean 'sh ~/bin/script'
		git remote add up https://example.com/r; git remote add local /tmp/bare; git config branch.main.remote local; git config branch.main.merge refs/heads/main`)
	inside(u, `put a.env; git add a.env; same "$(git show :a.env)" redacted; rm a.env; git checkout -q a.env
		put a.nb; refused git add a.nb
		GIT_EDITOR='sed -i s/from/out-of/' git commit -q; same "$(git log -1 --format='%s %ae')" 'out-of the template user@example.com'
		same "$(git remote get-url --push up)" no-push://r
		allowed() { git -c protocol.file.allow=always "$@"; }
		git init -q --bare /tmp/bare; rm /tmp/bare/hooks/*; refused git push local main; refused allowed push; allowed push -q local main
		bad=$(git cat-file commit HEAD | sed 's/ <.*>//' | git hash-object -t commit -w --literally --stdin); refused allowed push local $bad:refs/heads/bad
		git init -q fresh; cd fresh; put a.mine; same "$(git status --short)" ''; `+commitIsGuarded, "--git-write")
}

func TestGitsSecretsStayOutside(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/more", `[github]
		token = `+secret+`
		[tool]
		licenseKey = `+secret+`
		[sendemail "work"]
		smtpPass = `+secret+`
		[credential "https://example.com"]
		helper = "!echo `+secret+`"
		[http "https://example.com"]
		extraHeader = X-Id: `+secret+`
		proxy = http://`+secret+`.example.com
		[url "https://`+secret+`@mirror.example.com/"]
		insteadOf = https://example.com/
		[url "git@example.org:"]
		insteadOf = https://example.org/
		[alias]
		post = !curl https://me:`+secret+`@example.com
		token = status`)
	outside(u, `git config --global 'includeIf.gitdir:~/.path' more`)
	got := inside(u, `git config --list; git token; grep -r . /run/egressbox/git ~/.gitconfig
		same "$(git ls-remote --get-url https://example.com/r)" https://mirror.example.com/r
		same "$(git ls-remote --get-url https://example.org/r)" https://example.org/r`, "--git-write")
	wantEqual(t, "standard error", got.Stderr, "")
	u.Run("run", "--git-write", "--read", u.Path("~/more"), "git", "config", "github.token").WantStatus(0).WantStdout(secret)
}

func TestAGuardThatCannotBeKeptIsNamed(t *testing.T) {
	for name, c := range map[string]struct{ setUp, notice, grant string }{
		"the repository's hooks":   {`hook ~/h/pre-commit; git config core.hooksPath ~/h`, "pre-commit does not run inside", "~/h"},
		"a hook that is a link":    {`hook ~/h/check; ln -s ~/h/check .git/hooks/pre-commit`, "pre-commit does not run inside", "~/h/check"},
		"the repository's include": {`hook h/pre-commit; git config -f ~/more core.hooksPath h; git config include.path '~/more'`, "more (include.path in", "~/more"},
		"a setting like a secret":  {`hook token=hooks/pre-commit; git config --global core.hooksPath token=hooks`, "goes without core.hookspath", "~/.gitconfig"},
		"a config that a run could write": {
			`hook ~/h/pre-commit; git config --global core.hooksPath ~/h; egressbox run --write ~/.gitconfig true`, "a sandbox could have chosen it", "~/h",
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := testnet.NewParallelUser(t)
			makeRepository(t, u)
			outside(u, hook+c.setUp)
			inside(u, `test ! -e ~/h -a ! -e ~/more`, "--git-write").WantStderr(c.notice, "--read")
			wantEqual(t, "standard error with the grant", inside(u, commitIsGuarded, "--git-write", "--read", u.Path(c.grant)).Stderr, "")
		})
	}
}

func TestAChangeToTheUsersHooksInTheProjectIsNamed(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	outside(u, hook+`hook checks/pre-commit; git config --global core.hooksPath checks`)
	inside(u, `put checks/pre-commit`, "--git-write").WantStderr("run or obey unasked", "checks/pre-commit")
}

func TestAHookThatCouldNotBeInstalledIsNamed(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	inside(u, `git config core.hooksPath .husky/_ 2>/dev/null || :`, "--git-write").WantStderr(configWasRefused)
}

func TestAUserWithNoGitConfigCanMakeOne(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	outside(u, "rm ~/.gitconfig")
	inside(u, `git config --global user.name N; git config --global user.email n@example.com; git commit -q --allow-empty -m second`, "--git-write")
	outside(u, "test ! -e ~/.gitconfig")
}
