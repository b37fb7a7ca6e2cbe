//go:build linux

package installs

import (
	"fmt"
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/registrytest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestNpmIsAsCarefulAsOnTheHost(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "npm", "npm")
	u, registry := testnet.NewUser(t, testnet.Ordinary), testnet.NewHost(t)
	registry.HTTPS(443, registrytest.Greeter(t, registry))
	u.WriteFile("package.json", `{"dependencies": {"greeter": "^1.0.0"}}`)
	settings := "registry=https://" + registry.Name + "/\naudit=false\n"
	const install = `npm install --no-package-lock && node_modules/.bin/greeter`

	u.WriteFile("~/.npmrc", settings)
	u.Run("run", "--preset", "npm", "-c", install+" && ls node_modules/greeter/ran").WantStatus(0).WantStdout("greeter 1.1.0")

	u.Exec("mv", "node_modules", "first").WantStatus(0)
	age := "min-release-age=7\n"
	if !knowsReleaseAge(u) {
		age = "before=2021-01-01\n"
	}
	settings += "ignore-scripts=true\n" + age
	u.WriteFile("~/.npmrc", settings)
	u.Run("run", "--preset", "npm", "-c", install+" && test ! -e node_modules/greeter/ran && ! (echo >~/.npmrc)").WantStatus(0).WantStdout("greeter 1.0.0")
	if got := u.ReadFile("~/.npmrc"); got != settings {
		t.Errorf("the host's file holds %q", got)
	}
}

// knowsReleaseAge is true from npm 11.10 on.
func knowsReleaseAge(u *testnet.User) bool {
	var major, minor int
	_, _ = fmt.Sscanf(u.Exec("npm", "--version").Stdout, "%d.%d", &major, &minor)
	return major > 11 || major == 11 && minor >= 10
}

func TestNpmInstallsGloballyFromAPrivateRegistry(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "npm", "npm")
	u, registry := testnet.NewUser(t, testnet.Ordinary), testnet.NewHost(t)
	registry.HTTPS(443, registrytest.Private(registrytest.Greeter(t, registry)))
	u.WriteFile("~/.npmrc", fmt.Sprintf("registry=https://%[1]s/\n//%[1]s/:_authToken=%s\ncafile=%s\nprefix=~/.npm-global\n", registry.Name, registrytest.Token, testnet.CABundle))

	u.Run("run", "--preset", "npm", "-c", "npm ls -g && npm install -g greeter").WantFailure().WantStderr("E401", "your sign-in for "+registry.Name+" stays outside")
	registrytest.GiveCredential(u, registry)
	u.Run("run", "--preset", "npm", "-c", "npm install -g greeter && env && cat ~/.npmrc").WantStatus(0).WantAbsent(registrytest.Token).WantAbsent("egressbox: ")
	u.Run("run", "--preset", "npm", "--", "greeter").WantStatus(0).WantStdout("greeter 1.1.0")
	u.WithDir(u.Mkdir("~/another")).Run("run", "--preset", "npm", "--", "greeter").WantStatus(127)
	wantNothingIn(t, u, "~/.npm-global", "~/.project-tools")
}

func TestATokenInARegistrysPathStaysOutside(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "npm", "npm")
	const token, show = "x7Kq2mZp9RtW4vLb", "env; cat ~/.npmrc; npm config get registry"
	u := testnet.NewUser(t, testnet.Ordinary)
	file := u.WriteFile("~/.npmrc", "registry=https://npm.corp.test/"+token+"/me/\n")
	u.Run("run", "--preset", "npm", "-c", show).WantStdout("\nhttps://npm.corp.test/REDACTED/me/").WantStderr("grant that file with --read").WantAbsent(token)
	u.Run("run", "--preset", "npm", "--read", file, "-c", show).WantStdout("\nhttps://npm.corp.test/" + token).WantAbsent("REDACTED")

	u = u.WithEnv("GOPROXY=https://go.corp.test/" + token)
	u.Run("run", "--preset", "go", "--", "env").WantStdout("go.corp.test/REDACTED").WantStderr("add --env GOPROXY").WantAbsent(token)
	u.Run("run", "--preset", "go", "--env", "GOPROXY", "--", "env").WantStdout(token).WantAbsent("REDACTED")
}

func TestAToolWithoutItsPresetIsToldWhatItMisses(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("cargo", "#!/bin/sh\n")
	u.Run("run", "--", "./cargo").WantStatus(0).WantAbsent("--preset")
	file := u.WriteFile("~/.cargo/config.toml", "[net]\noffline = true\n")
	u.Run("run", "--", "./cargo").WantStatus(0).WantStderr("cargo runs without your settings in " + file + "; add --preset cargo")
	u.Run("run", "--preset", "cargo", "--", "./cargo").WantStatus(0).WantAbsent("--preset")
	u.Run("run", "--read", file, "--", "./cargo").WantStatus(0).WantAbsent("--preset")

	u.Run("run", "--preset", "claude", "--", "true").WantStatus(0).WantAbsent("--preset")
	u.WriteFile("Cargo.toml", "")
	u.Run("run", "--preset", "claude", "--", "true").WantStatus(0).WantStderr("the agent's cargo runs without your settings in " + file + "; add --preset cargo")
	u.Run("start", "--name", "work", "--preset", "claude").WantStatus(0).WantStderr("add --preset cargo")
	u.Run("stop", "work").WantStatus(0)
	u.Run("run", "--preset", "claude", "--preset", "cargo", "--", "true").WantStatus(0).WantAbsent("--preset")
	u.Run("run", "--", "true").WantStatus(0).WantAbsent("--preset")
}

func TestPipKeepsItsIndexAndItsGuards(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "pip3", "python3-pip")
	u := testnet.NewUser(t, testnet.Ordinary)
	index := testnet.NewHost(t).HTTPS(443, registrytest.Private(registrytest.Files{"/simple/greeter/": `<!DOCTYPE html><a href="/greeter-1.0.tar.gz">greeter</a>`}))
	u.WriteFile("~/.config/pip/pip.conf", "[global]\r\nindex-url = https://me:"+registrytest.Token+"@"+index.Name+"/simple\r\nonly-binary = :all:\r\n")
	registrytest.GiveCredential(u, index)
	u.Run("run", "--preset", "pypi", "-c", "cat ~/.netrc ~/.config/pip/pip.conf; pip3 download -vv --retries 0 greeter").
		WantFailure().WantStdout("No sources permitted for greeter", "login me").WantAbsent(registrytest.Token).WantAbsent("blocked")
}

func TestInstalledProgramsComeLastOnPath(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		run := func(script string, flags ...string) testnet.Result {
			return u.Run(append(append([]string{"run", "--preset", "cargo"}, flags...), "--", "sh", "-ec", script)...).WantStatus(0)
		}
		run(`mkdir "${CARGO_INSTALL_ROOT:?}/bin"; cd "$CARGO_INSTALL_ROOT/bin"; echo echo installed >new-tool; chmod +x new-tool; cp new-tool uname`)
		run(`new-tool; uname`).WantStdout("installed\nLinux").WantStderr("the host's uname comes first on PATH", "~/.project-tools/bin")
		run(`! command -v new-tool`, "--sandbox", "read-only")
		run(`test -z "$CARGO_INSTALL_ROOT"`, "--write", u.Mkdir("~/.cargo"))
	})
}

func TestADenialHoldsForAToolsSettings(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("~/.cargo/config.toml", "[net]\noffline = true\n")
	u.Run("run", "--preset", "cargo", "-c", "cat ~/.cargo/config.toml").WantStatus(0).WantStdout("offline = true")
	u.Run("run", "-c", "cat ~/.cargo/config.toml").WantFailure()
	for _, denied := range []string{"~/.cargo", "~/.cargo/*.toml"} {
		u.WriteSettings(`{"filesystem": {"denyRead": ["` + denied + `"], "globsMatchExistingOnly": true}}`)
		u.Run("run", "--preset", "cargo", "-c", "cat ~/.cargo/config.toml").WantFailure().WantStderr("config.toml do not apply inside: denyRead")
	}
}

func TestShimsSeeWhatChoosesTheirVersion(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteFile("~/.config/mise/config.toml", "[tools]\nnode = '22'\n[env]\nAPI_TOKEN = 'the-users-token'\n")
	u.WriteFile("~/work/.python-version", "3.9\n")
	u.WriteFile("~/work/mise.toml", "[tools]\ngo = '1.21'\n")
	u = u.WithDir(u.Mkdir("~/work/app"))
	const show = "cat ~/.config/mise/config.toml ../mise.toml ../.python-version"
	u.Run("run", "-c", show).WantFailure().WantAbsent("node =").WantAbsent("3.9")
	shims := u.Mkdir("~/.local/share/mise/shims")
	u.WithEnv("PATH="+shims+":"+os.Getenv("PATH")).Run("run", "-c", show).WantStatus(0).WantStdout("node = '22'", "go = '1.21'", "3.9").WantAbsent("the-users-token")
}
