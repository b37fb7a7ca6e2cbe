//go:build linux && agents

// Package packagetools runs the package tools that CI lacks, in whichever version is first on PATH.
package packagetools

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/registrytest"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// callersPath outlasts the test network, which has a short PATH of its own.
const callersPath = "EGRESSBOX_TEST_CALLERS_PATH"

func TestMain(m *testing.M) {
	if os.Getenv(callersPath) == "" {
		os.Setenv(callersPath, os.Getenv("PATH"))
	}
	testnet.Main(m)
}

// need puts a program's folder first on the PATH of the users that the test then makes.
func need(t *testing.T, program, from string) string {
	t.Helper()
	for _, folder := range filepath.SplitList(os.Getenv(callersPath)) {
		if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil && isOpenToAll(folder) {
			own, rest, _ := strings.Cut(os.Getenv("PATH"), ":")
			t.Setenv("PATH", own+":"+folder+":"+rest)
			return path
		}
	}
	t.Skipf("%s is not installed for all users (%s)", program, from)
	return ""
}

// isOpenToAll is false for a folder in a private home, such as rustup's.
func isOpenToAll(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.Mode()&0o001 != 0 && (folder == filepath.Dir(folder) || isOpenToAll(filepath.Dir(folder)))
}

func inside(u *testnet.User, preset, script string) testnet.Result {
	return u.Run("run", "--preset", preset, "--", "sh", "-ec", script)
}

// withPrivateGreeter has the user signed in to a registry on the host, and a credential for it.
func withPrivateGreeter(t *testing.T, u *testnet.User, npmrc string) *testnet.Host {
	registry := testnet.NewHost(t)
	registry.HTTPS(443, registrytest.Private(registrytest.Greeter(t, registry)))
	u.WriteFile("~/.npmrc", fmt.Sprintf("registry=https://%[1]s/\n//%[1]s/:_authToken=%s\n%s", registry.Name, registrytest.Token, npmrc))
	u.WriteFile("package.json", `{"name": "app", "dependencies": {"greeter": "^1.0.0"}}`)
	registrytest.GiveCredential(u, registry)
	return registry
}

func TestPnpmTakesTurnsWithTheHost(t *testing.T) {
	need(t, "pnpm", "npm package pnpm")
	for name, prepare := range map[string]func(*testnet.User) *testnet.User{
		"usual store": func(u *testnet.User) *testnet.User { return u },
		"PNPM_HOME":   func(u *testnet.User) *testnet.User { return u.WithEnv("PNPM_HOME=" + u.Mkdir("~/pnpm-home")) },
		"chosen store": func(u *testnet.User) *testnet.User {
			u.WriteFile("~/.config/pnpm/config.yaml", u.ReadFile("~/.config/pnpm/config.yaml")+"storeDir: ~/store\n")
			u.WriteFile("~/.config/pnpm/rc", u.ReadFile("~/.config/pnpm/rc")+"store-dir=~/store\n")
			return u
		},
		"another file system": func(u *testnet.User) *testnet.User {
			other := testnet.NewUser(t, testnet.Ordinary)
			other.WriteFile("package.json", u.ReadFile("package.json"))
			return u.WithDir(other.Project)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := testnet.NewUserOnDisk(t, testnet.Ordinary)
			withPrivateGreeter(t, u, "")
			u.WriteFile("~/.config/pnpm/config.yaml", "minimumReleaseAge: 10080\nignoreScripts: true\nupdateNotifier: false\n")
			u.WriteFile("~/.config/pnpm/rc", "minimum-release-age=10080\nignore-scripts=true\nupdate-notifier=false\n")
			u = prepare(u)
			inside(u, "npm", "pnpm install; node_modules/.bin/greeter").WantStatus(0).WantStdout("greeter 1.0.0").WantAbsent("egressbox: ")
			u.Exec("pnpm", "add", "second@npm:greeter@1.0.0").WantStatus(0)
			inside(u, "npm", "pnpm add third@npm:greeter@1.0.0; pnpm add -g greeter").WantStatus(0).WantAbsent("egressbox: ")
			inside(u, "npm", "greeter").WantStatus(0).WantStdout("greeter 1.0.0")
		})
	}
}

func yarnUser(t *testing.T) (u *testnet.User, hasYarn1 bool) {
	need(t, "yarn", "npm package yarn, or @yarnpkg/cli-dist")
	u = testnet.NewUserOnDisk(t, testnet.Ordinary)
	return u, strings.HasPrefix(u.Exec("yarn", "--version").Stdout, "1.")
}

func TestYarn1ReachesItsDefaultRegistry(t *testing.T) {
	u, hasYarn1 := yarnUser(t)
	if !hasYarn1 {
		t.Skip("yarn is not Yarn 1")
	}
	var names []string
	for _, tool := range []string{"yarn", "npm"} {
		address, err := url.Parse(strings.TrimSpace(u.Exec(tool, "config", "get", "registry").Stdout))
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, address.Host)
	}
	registry := testnet.ClaimHost(t, names...)
	registry.HTTPS(443, registrytest.Greeter(t, registry))
	u.WriteFile("package.json", `{"dependencies": {"greeter": "^1.0.0"}}`)
	inside(u, "npm", "yarn install; ls node_modules/greeter/ran; yarn global add greeter").WantStatus(0).WantAbsent("blocked " + names[0]).WantAbsent("thrown away")
	inside(u, "npm", "greeter").WantStatus(0).WantStdout("greeter 1.1.0")
}

func TestYarnKeepsItsGuards(t *testing.T) {
	u, hasYarn1 := yarnUser(t)
	registry := withPrivateGreeter(t, u, "always-auth=true\n")
	want := "greeter 1.1.0"
	if hasYarn1 {
		u.WriteFile("~/.yarnrc", "ignore-scripts true\ndisable-self-update-check true\n")
	} else {
		want = "greeter 1.0.0"
		u.WriteFile("~/.yarnrc.yml", "enableScripts: false\nenableTelemetry: false\nnpmMinimalAgeGate: 7d\nnodeLinker: node-modules\n"+
			"npmRegistryServer: https://"+registry.Name+"\nnpmAuthToken: "+registrytest.Token+"\n")
	}
	inside(u, "npm", "yarn install; test ! -e node_modules/greeter/ran; sh node_modules/greeter/index.js; cat ~/.yarnrc*").
		WantStatus(0).WantStdout(want).WantAbsent(registrytest.Token).WantAbsent("egressbox: ")
}

func TestBunKeepsItsGuardsAndItsPrograms(t *testing.T) {
	need(t, "bun", "npm package bun")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	withPrivateGreeter(t, u, "")
	u.WriteFile("~/.bunfig.toml", "[install]\nminimumReleaseAge = 604800\n")
	inside(u, "npm", "bun install; node_modules/.bin/greeter; bun add -g greeter").WantStatus(0).WantStdout("greeter 1.0.0").WantAbsent("egressbox: ")
	inside(u, "npm", "greeter").WantStatus(0).WantStdout("greeter 1.0.0")
}
