//go:build linux

package podman_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func findInFile(t *testing.T, path, pattern string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	found := regexp.MustCompile(pattern).FindSubmatch(content)
	if found == nil {
		t.Fatalf("%s has no match for %s: %v", path, pattern, err)
	}
	return string(found[1])
}

// The Dockerfile's first stage needs a Go image, so the binary under test stands in for its result.
func TestTheProxysImageRunsAsTheManualSays(t *testing.T) {
	lastStage := findInFile(t, "../../packaging/docker/Dockerfile", `(?s)(FROM scratch.*)`)
	manual := findInFile(t, "../../docs/shared-proxy.md", `(?s)docker (run -d .*?) egressbox\ndocker logs`)
	forEachEngine(t, func(t *testing.T, e engine) {
		const proxyImage, login = "localhost/proxy", "ci:ci-0123456789abcdef"
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		e.Mkdir("context/state")
		e.Exec("cp", "--parents", testnet.CABundle, "context").WantStatus(0)
		e.Exec("cp", binary, "context").WantStatus(0)
		e.WriteFile("context/Dockerfile", "FROM scratch AS build\nCOPY . /\n"+lastStage)
		e.podman("build", "--layers=false", "-t", proxyImage, "context").WantStatus(0)

		e.WriteFile("proxy/ci.token", strings.TrimPrefix(login, "ci:"))
		e.WriteFile("proxy/sandbox.json", fmt.Sprintf(`{"network": {"allowedDomains": [%q]}, "clients": {"ci": {"tokenFile": "ci.token"}}}`, allowed.Name))
		e.Exec("chmod", "-R", "a+rX", "proxy").WantStatus(0)
		// The two engines share one network, so each has its own folder and free ports.
		options := strings.NewReplacer("\\\n", "", "-v /etc/egressbox-proxy", "-v "+e.Path("proxy"), "3128:3128", "3128", ":7391:", "::").Replace(manual)
		e.podman(append(strings.Fields(options), proxyImage)...).WantStatus(0)
		defer e.podman("rm", "--force", "--time=0", "egressbox")
		published := func(port string) string {
			address := strings.TrimSpace(e.podman("port", "egressbox", port).WantStatus(0).Stdout)
			return "127.0.0.1" + address[strings.LastIndexByte(address, ':'):]
		}
		proxy, health := "http://"+login+"@"+published("3128"), "http://"+published("7391")+"/healthz"

		testkit.Eventually(t, "the proxy to start", func() bool { return strings.Contains(e.podman("logs", "egressbox").Stderr, "sign in at") })
		e.Exec("curl", "-fsS", health).WantStdout(`"status":"ok"`)
		e.Exec("curl", "-fsS", "--proxy", proxy, "https://"+allowed.Name).WantStdout(testnet.Greeting)
		e.Exec("curl", "-fsS", "--proxy", proxy, "https://"+other.Name).WantFailure()
		other.WantUntouched()
		e.podman("exec", "egressbox", "/usr/bin/egressbox", "approvals", "link").WantStdout("#code=")
		e.podman("stop", "egressbox").WantStatus(0)
		e.podman("logs", "egressbox").WantStdout(`"peer":"`, `"host":"`+other.Name).WantAbsent("#code=").WantAbsent("doctor")
	})
}
