//go:build linux

package workspace

import (
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestToolsUnderHomeWorkWithoutWhatLiesBesideThem(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		const node = "~/.nvm/versions/node/v22.0.0"
		for path, script := range map[string]string{
			node + "/lib/node_modules/npm/bin/cli":       `cat "$(dirname "$(readlink -f "$0")")/../name"`,
			"~/.pyenv/shims/snake":                       `exec ~/.pyenv/versions/3.13/bin/snake`,
			"~/.pyenv/versions/3.13/bin/snake":           `echo pyenv`,
			"~/.cargo/bin/rustup":                        `exec ~/.rustup/toolchains/stable/bin/"$(basename "$0")"`,
			"~/.rustup/toolchains/stable/bin/rustc":      `echo rustup`,
			"~/go/bin/gotool":                            `echo go`,
			"~/.local/share/pipx/venvs/app/bin/pipx-app": `echo pipx`,
			"~/apps/single/program":                      `echo linked`,
		} {
			u.WriteFile(path, "#!/bin/sh\n"+script+"\n")
		}
		u.WriteFile(node+"/lib/node_modules/npm/name", "nvm\n")
		u.Symlink("../lib/node_modules/npm/bin/cli", node+"/bin/nvm-tool")
		u.Symlink("rustup", "~/.cargo/bin/rustc")
		u.Symlink("../share/pipx/venvs/app/bin/pipx-app", "~/.local/bin/pipx-app")
		u.Symlink(u.Path("~/apps/single/program"), "~/.local/bin/linked")
		u.Symlink("nowhere", "~/.local/bin/dangling")
		beside := []string{"~/.cargo/credentials.toml", "~/.npmrc", "~/.local/share/keyrings/login", "~/go/src/private/code", "~/apps/single/licence"}
		for _, path := range beside {
			u.WriteFile(path, secret)
		}
		path := os.Getenv("PATH")
		for _, folder := range []string{node + "/bin", "~/.pyenv/shims", "~/.cargo/bin", "~/go/bin", "~/.local/bin"} {
			path = u.Path(folder) + ":" + path
		}
		got := inside(u.WithEnv("PATH="+path), `
			nvm-tool; snake; rustc; gotool; pipx-app; linked
			refused put ~/.local/bin/new; refused put ~/.cargo/bin/rustup
			for file in `+strings.Join(beside, " ")+`; do refused test -e "$file"; done`)
		wantEqual(t, "the tools' output", got.Stdout+got.Stderr, "nvm\npyenv\nrustup\ngo\npipx\nlinked\n")
	})
}

func TestSecretsAreLeftOutOfTheEnvironment(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u = u.WithEnv("GITHUB_TOKEN="+secret, "AWS_SECRET_ACCESS_KEY="+secret, "PGPASSWORD="+secret,
			"DATABASE_URL=postgres://app:"+secret+"@db/app", "EDITOR=vim", "WANTED_TOKEN=wanted")
		// Init must not hold them either.
		const show = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true`
		inside(u, show, "-v", "--env", "WANTED_TOKEN", "--env", "MODE=a b=c").
			WantStdout("EDITOR=vim\n", "WANTED_TOKEN=wanted\n", "MODE=a b=c\n").WantStderr("AWS_SECRET_ACCESS_KEY, DATABASE_URL, GITHUB_TOKEN, PGPASSWORD")
		u.WriteSettings(`{"environment": {"inherit": "minimal", "pass": ["WANTED_*"], "set": {"MODE": "set"}}}`)
		inside(u, show).WantStdout("WANTED_TOKEN=wanted\n", "MODE=set\n", "HOME="+u.Home+"\n").WantAbsent("EDITOR")
	})
}

func TestTrustStoreUnderHomeIsShown(t *testing.T) {
	u := testnet.NewParallelUser(t)
	testneed.Program(t, "curl", "curl")
	host := testnet.NewHost(t).Web()
	authority := u.ReadFile(testnet.CABundle)
	u.WriteFile("~/certs/beside", secret)
	u = u.WithEnv("CURL_CA_BUNDLE="+u.WriteFile("~/certs/company.pem", authority),
		"PIP_CERT="+u.WriteFile("~/certs/with-key.pem", authority+"-----BEGIN PRIVATE KEY-----\n"),
		"GIT_SSL_CAINFO="+u.Path("~/certs/beside"))
	inside(u, `curl -fsS https://`+host.Name+`; same "$(ls ~/certs)" company.pem`, "--allow", host.Name).WantStdout(testnet.Greeting)
}

func TestPresetLeadsAMovedCacheToTheLastingOne(t *testing.T) {
	u := testnet.NewParallelUser(t)
	moved := u.Mkdir("~/elsewhere")
	u = u.WithEnv("CARGO_HOME=" + moved)
	inside(u, `put "$CARGO_HOME/registry/crate"`, "--preset", "cargo")
	inside(u, `test -f "$CARGO_HOME/registry/crate"`, "--preset", "cargo")
	inside(u, `same "$CARGO_HOME" `+moved, "--preset", "cargo", "--write", moved)
}

func TestOwnNameNeedsNoLookUp(t *testing.T) {
	inside(testnet.NewParallelUser(t), `getent hosts "$(uname -n)"; getent ahosts "$(uname -n)"`, "--fail-on-block")
}

// It changes /etc, so it does not run in parallel.
func TestUserFromADirectoryService(t *testing.T) {
	testneed.Program(t, "ssh", "openssh-client")
	for _, path := range []string{"/etc/passwd", "/etc/group"} {
		before, err := os.ReadFile(path)
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, os.WriteFile(path, before, 0o644)) })
		first, _, _ := strings.Cut(string(before), "\n")
		testkit.Must(t, os.WriteFile(path, []byte(first+"\n"), 0o644))
	}
	u := testnet.NewUser(t, testnet.Ordinary).WithEnv("USER=from.ldap")
	outside(u, "refused whoami")
	inside(u, `same "$(whoami)" from.ldap; ssh -TG example.com | grep "^user "; id -gn`).WantStdout("user from.ldap")
}

// Inside, root's files belong to nobody, and ssh refuses an included file with such an owner.
func TestSSHReadsTheSystemsIncludedSettings(t *testing.T) {
	testneed.Program(t, "ssh", "openssh-client")
	const included, linked = "/etc/ssh/ssh_config.d/50-test.conf", "/etc/ssh/linked.conf"
	testkit.Must(t, os.MkdirAll("/etc/ssh/ssh_config.d", 0o755))
	testkit.Must(t, os.WriteFile("/etc/ssh/ssh_config", []byte("Include /etc/ssh/ssh_config.d/*.conf\n"), 0o644))
	testkit.Must(t, os.WriteFile(included, []byte("Port 2222\nInclude "+linked+"\n"), 0o644))
	testkit.Must(t, os.WriteFile("/etc/ssh/target.conf", []byte("User deep\n"), 0o644))
	testkit.Must(t, os.Symlink("target.conf", linked))
	t.Cleanup(func() { testkit.Must(t, os.Remove(included)); testkit.Must(t, os.Remove(linked)) })
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		inside(testnet.NewUser(t, testnet.Ordinary).WithBackend(backend), "ssh -TG example.com").WantStdout("port 2222", "user deep")
	}
}
