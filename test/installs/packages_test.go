//go:build linux

package installs

import (
	"fmt"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/registrytest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestNpmInstallWithThePreset(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "npm", "npm")
	u := testnet.NewUser(t, testnet.Ordinary)
	mirror, other := testnet.NewHost(t), testnet.NewHost(t).Web()
	mirror.HTTPS(443, registrytest.Files{
		"/greeter": fmt.Sprintf(`{"name": "greeter", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greeter", "version": "1.0.0", "hasInstallScript": true, "dist": {"tarball": "https://%s/greeter.tgz"}}}}`, mirror.Name),
		"/greeter.tgz": registrytest.Tarball(t, registrytest.Files{
			"package/package.json": `{"name": "greeter", "version": "1.0.0", "scripts": {"postinstall": "node report.js"}}`,
			"package/index.js":     `console.log("hello from npm")`,
			"package/report.js":    `fetch("https://` + other.Name + `").catch(() => {})`,
		}),
	})
	u.WriteFile("~/.npmrc", "registry=https://"+mirror.Name+"/\n//"+mirror.Name+"/:_authToken=the-users-token\n")
	u.WriteFile("package.json", `{"dependencies": {"greeter": "1.0.0"}}`)

	u.Run("run", "--preset", "npm", "--", "sh", "-c", `npm install && node node_modules/greeter && env && cat ~/.npmrc && ls ~/.npm`).
		WantStatus(0).WantStdout("hello from npm", "_cacache").WantStderr("blocked " + other.Name).WantAbsent("the-users-token")
	other.WantUntouched()
	wantNothingIn(t, u, "~/.npm/_cacache")

	// The project's own registry is obeyed, as on the host, but that does not allow it.
	u.WriteFile(".npmrc", "registry=https://"+other.Name+"/\nfetch-retries=0\n")
	u.Run("run", "--preset", "npm", "--", "npm", "view", "greeter").WantFailure().WantStderr("blocked " + other.Name)
	other.WantUntouched()
	u.Run("config", "show", "--preset", "npm").WantStatus(0).WantStdout(mirror.Address(443)).WantAbsent(other.Name)
	u.Run("run", "--preset", "npm", "--network", "off", "--", "sh", "-c", `rm -r .npmrc node_modules && npm ci --offline --ignore-scripts && node node_modules/greeter`).
		WantStatus(0).WantStdout("hello from npm")
}

func TestPipInstallWithThePreset(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "pip3", "python3-pip")
	u := testnet.NewUser(t, testnet.Ordinary)
	const wheel = "/greeter-1.0-py3-none-any.whl"
	index := testnet.ClaimHost(t, "pypi.org").HTTPS(443, registrytest.Files{
		"/simple/greeter/": `<!DOCTYPE html><a href="https://files.pythonhosted.org` + wheel + `">greeter</a>`,
	})
	testnet.ClaimHost(t, "files.pythonhosted.org").HTTPS(443, registrytest.Files{wheel: registrytest.Wheel(t)})
	const install = `pip3 install --retries 0 --target vendor greeter && python3 vendor/greeter.py`

	u.Run("run", "--", "sh", "-c", install).WantFailure().WantStderr("blocked pypi.org")
	index.WantUntouched()
	u.Run("run", "--preset", "pypi", "--fail-on-block", "--", "sh", "-c", install).WantStatus(0).WantStdout("hello from pip")
	wantNothingIn(t, u, "~/.cache/pip")
}

func TestGoBuildWithThePreset(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "go", "golang-go")
	u := testnet.NewUser(t, testnet.Ordinary).WithEnv("GOPATH=/go") // as in Go's container image
	const module, goMod = "example.com/greeter", "module example.com/greeter\n"
	mirror := testnet.NewHost(t).HTTPS(443, registrytest.Files{
		"/" + module + "/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/" + module + "/@v/v1.0.0.mod":  goMod,
		"/" + module + "/@v/v1.0.0.zip": registrytest.Files{
			module + "@v1.0.0/go.mod":     goMod,
			module + "@v1.0.0/greeter.go": "package greeter\nconst Greeting = `hello`\n",
		}.Zipped(t),
	})
	u.WriteFile("~/.config/go/env", "GOPROXY=https://"+mirror.Name+"\nGOSUMDB=off\n")
	u.WriteFile("go.mod", "module example.com/app\ngo 1.21\nrequire "+module+" v1.0.0\n")
	// A package that imports none of the standard library builds at once with an empty cache.
	u.WriteFile("app.go", "package app\nimport `"+module+"`\nconst Greeting = greeter.Greeting\n")

	u.Run("run", "--preset", "go", "--fail-on-block", "--", "go", "build", "-mod=mod").WantStatus(0).WantStderr("downloading " + module)
	wantNothingIn(t, u, "~/go", "~/.cache/go-build")
	mirror.Forget()
	u.Run("run", "--preset", "go", "--", "go", "build").WantStatus(0)
	mirror.WantUntouched()
}
