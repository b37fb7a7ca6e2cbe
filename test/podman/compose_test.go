//go:build linux

package podman_test

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheShippedComposeFile(t *testing.T) {
	t.Parallel()
	e := newEngine(t, testnet.Root)
	compose := testneed.Program(t, cmp.Or(os.Getenv("EGRESSBOX_TEST_COMPOSE"), "docker-compose"), "docker-compose")
	testneed.Program(t, "/usr/lib/podman/aardvark-dns", "aardvark-dns")
	allowed, other := testnet.ClaimHost(t, "api.example.com").Web(), testnet.NewHost(t).Web()
	if err := os.CopyFS(e.Project, os.DirFS("../../packaging/compose")); err != nil {
		t.Fatal(err)
	}
	// Like the shipped image, the sidecar's has no shell, and a user who is not root.
	appCommand := fmt.Sprintf(`["sh", "-c", "curl -fsS https://%s; ! curl -fsS http://%s && echo checked; %s"]`, allowed.Name, other.IPv4, serveFiles)
	for name, lines := range map[string]string{
		"egressbox": "FROM scratch\nCOPY --from=" + image + " /usr/bin/egressbox /usr/bin/\nUSER 65532:65532\nENTRYPOINT [\"/usr/bin/egressbox\"]",
		"app":       "FROM " + image + "\nCMD " + appCommand,
	} {
		e.podman("build", "--quiet", "--tag=registry.example.com/"+name+":latest", "--file", e.WriteFile("~/"+name+"/Containerfile", lines), e.Path("~/"+name)).WantStatus(0)
	}
	socket := e.Path("~/podman.sock")
	e.Launch(e.Command("podman", "system", "service", "--time=0", "unix://"+socket))
	testkit.Eventually(t, "podman's service listens", func() bool { return e.Exists(socket) })
	client := e.WithEnv("DOCKER_HOST=unix://"+socket, "COMPOSE_PROJECT_NAME="+uniqueName())
	up := client.Launch(client.Command(compose, "up", "--detach"))
	running := func(service string) string {
		return strings.TrimSpace(e.podman("ps", "--quiet", "--filter=label=com.docker.compose.service="+service).WantStatus(0).Stdout)
	}
	var sidecar string
	testkit.EventuallySucceeds(t, func() error {
		if sidecar = running("egressbox"); sidecar == "" {
			return fmt.Errorf("the sidecar is not running, and Compose said:\n%s", up.Stderr())
		}
		return nil
	})
	testkit.Eventually(t, "the sidecar filters", func() bool { return strings.Contains(e.podman("logs", sidecar).Stdout, "filtering") })
	if running("app") != "" {
		t.Fatal("the app did not wait for the health check")
	}
	// podman leaves the timer to systemd, which is not here.
	e.podman("healthcheck", "run", sidecar).WantStatus(0)
	up.Wait().WantStatus(0)

	e.wantServed(sidecar)
	app := running("app")
	e.podman("logs", app).WantStdout(testnet.Greeting, "checked")
	e.podman("exec", app, "curl", "-fsS", "https://"+other.Name).WantFailure()
	other.WantUntouched()
	testkit.Eventually(t, "the block is in the sidecar's log", func() bool { return strings.Contains(e.podman("logs", sidecar).Stdout, other.Name) })
}
