//go:build linux && agents

package packagetools

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/registrytest"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestPythonToolsLast(t *testing.T) {
	for tool, install := range map[string]string{
		"uv": "uv tool install greeter", "pipx": "pipx install greeter", "pip3": "pip3 install --user --break-system-packages greeter",
	} {
		t.Run(tool, func(t *testing.T) {
			need(t, tool, "conda-forge or Debian")
			u := testnet.NewUserOnDisk(t, testnet.Ordinary)
			const wheel = "/greeter-1.0-py3-none-any.whl"
			served := registrytest.Files{"/simple/greeter/": `<!DOCTYPE html><a href="` + wheel + `">greeter</a>`, wheel: registrytest.Wheel(t)}
			index := testnet.NewHost(t).HTTPS(443, registrytest.Private(served))
			address := "https://me:" + registrytest.Token + "@" + index.Name + "/simple"
			u.WriteFile("~/.config/uv/uv.toml", "[[index]]\ndefault = true\nurl = '"+address+"'\n")
			u.WriteFile("~/.config/pip/pip.conf", "[global]\nindex-url = "+address+"\n")
			inside(u, "pypi", install+" </dev/null").WantFailure().WantStderr("your sign-in for " + index.Name)
			registrytest.GiveCredential(u, index)
			inside(u, "pypi", install).WantStatus(0).WantAbsent("egressbox: ")
			inside(u, "pypi", "greeter").WantStatus(0).WantStdout("hello from pip")
		})
	}
}

func TestCargoInstallsFromAPrivateRegistry(t *testing.T) {
	need(t, "cargo", "conda-forge package rust")
	u, registry := testnet.NewUserOnDisk(t, testnet.Ordinary), testnet.NewHost(t)
	crate := registrytest.Tarball(t, registrytest.Files{
		"greeter-1.0.0/Cargo.toml":  "[package]\nname = 'greeter'\nversion = '1.0.0'\n",
		"greeter-1.0.0/src/main.rs": `fn main() { println!("hello from cargo") }`,
	})
	registry.HTTPS(443, registrytest.Private(registrytest.Files{
		"/config.json":               `{"dl": "https://` + registry.Name + `/dl", "auth-required": true}`,
		"/gr/ee/greeter":             fmt.Sprintf(`{"name": "greeter", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/greeter/1.0.0/download": crate,
	}))
	registrytest.GiveCredential(u, registry)
	settings := "[registries.corp]\nindex = 'sparse+https://" + registry.Name + "/'\n"
	u.WriteFile("~/.cargo/config.toml", settings+"[net]\noffline = true\n")
	inside(u, "cargo", "cargo install --registry corp greeter").WantFailure()
	registry.WantUntouched()
	u.WriteFile("~/.cargo/config.toml", settings)
	inside(u, "cargo", "cargo install --registry corp greeter").WantStatus(0).WantAbsent("egressbox: ")
	inside(u, "cargo", "greeter").WantStatus(0).WantStdout("hello from cargo")
}

func TestGoInstallLasts(t *testing.T) {
	need(t, "go", "Debian package golang-go")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	const module, goMod = "example.com/greeter", "module example.com/greeter\n"
	proxy := testnet.NewHost(t).HTTPS(443, registrytest.Private(registrytest.Files{
		"/" + module + "/@v/list":        "v1.0.0\n",
		"/" + module + "/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/" + module + "/@v/v1.0.0.mod":  goMod,
		"/" + module + "/@v/v1.0.0.zip": registrytest.Files{
			module + "@v1.0.0/go.mod": goMod, module + "@v1.0.0/main.go": "package main\nfunc main() { println(`hello from go`) }\n",
		}.Zipped(t),
	}))
	registrytest.GiveCredential(u, proxy)
	u.WriteFile("~/.config/go/env", "GOPROXY=https://"+proxy.Name+"\nGOSUMDB=off\nGOVCS=*:off\n")
	// With the host's own tools in ~/go/bin, that folder is read-only.
	for _, u := range []*testnet.User{u, u.WithEnv("PATH=" + os.Getenv("PATH") + ":" + u.Mkdir("~/go/bin"))} {
		inside(u, "go", "! command -v greeter; go env GOVCS; go install "+module+"@v1.0.0").WantStatus(0).WantStdout("*:off").WantAbsent("egressbox: ")
		inside(u, "go", "greeter").WantStatus(0).WantStderr("hello from go")
	}
}

func TestMavenKeepsItsMirror(t *testing.T) {
	need(t, "mvn", "Debian package maven")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	u = u.WithEnv("MAVEN_OPTS=-Duser.home=" + u.Home) // Java takes it from passwd, which does not know this test's
	const parent = "<groupId>corp</groupId><artifactId>parent</artifactId><version>1</version>"
	mirror := testnet.NewHost(t).HTTP(80, registrytest.Files{
		"/corp/parent/1/parent-1.pom": "<project><modelVersion>4.0.0</modelVersion>" + parent + "<packaging>pom</packaging></project>",
	})
	u.WriteFile("~/.m2/settings.xml", "<settings><mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>http://"+mirror.Name+"</url></mirror></mirrors></settings>")
	u.WriteFile("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"</parent><artifactId>app</artifactId></project>")
	inside(u, "maven", "mvn -B validate").WantStatus(0).WantStdout("Downloaded from corp").WantAbsent("egressbox: ")
}

func TestGhKeepsItsSettings(t *testing.T) {
	need(t, "gh", "Debian package gh")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	u.Exec("gh", "config", "set", "git_protocol", "ssh").WantStatus(0)
	inside(u, "github", "gh config get git_protocol").WantStatus(0).WantStdout("ssh").WantAbsent("egressbox: ")
}

func TestMiseStartsTheSameVersion(t *testing.T) {
	mise := need(t, "mise", "conda-forge package mise")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary).WithEnv("MISE_OFFLINE=1")
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		program := u.WriteFile("~/.local/share/mise/installs/node/"+version+"/bin/node", "#!/bin/sh\necho node "+version+" $GREETING")
		u.Exec("chmod", "+x", program).WantStatus(0)
	}
	u.Symlink(mise, "~/.local/share/mise/shims/node")
	u = u.WithEnv("PATH=" + u.Path("~/.local/share/mise/shims") + ":" + os.Getenv("PATH")).WithDir(u.Mkdir("~/work/app"))
	for _, step := range []struct{ file, content, want string }{
		{"~/.config/mise/config.toml", "[tools]\nnode = '1.0.0'\n", "node 1.0.0"},
		{"~/work/mise.toml", "[tools]\nnode = '2.0.0'\n", "node 2.0.0"},
		{"~/work/app/mise.toml", "[tools]\nnode = '3.0.0'\n[env]\nGREETING = 'hello'\n", "node 3.0.0 hello"},
	} {
		u.Exec("mise", "trust", u.WriteFile(step.file, step.content)).WantStatus(0)
		u.Exec("sh", "-c", "node").WantStdout(step.want)
		u.Run("run", "--", "node").WantStatus(0).WantStdout(step.want).WantAbsent("egressbox: ")
	}
}
