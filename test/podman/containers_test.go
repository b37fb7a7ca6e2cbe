//go:build linux

package podman_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

var namesMade atomic.Int64

func uniqueName() string { return fmt.Sprintf("test%d", namesMade.Add(1)) }

// probe is a command that succeeds if it reaches allowed and not other. Its first packet is for other, and needs no look-up.
func probe(allowed, other *testnet.Host) []string {
	const script = `for url in http://$2 "http://[$3]" https://$4; do curl -fsS $url && exit 1; done
		nslookup $4 $2 >/dev/null && exit 2
		curl -fsS https://$1`
	return []string{"sh", "-c", script, "sh", allowed.Name, other.IPv4.String(), other.IPv6.String(), other.Name}
}

const serveFiles = "echo served >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"

// startServer returns the name of a container that answers on port 8080 until the test ends.
func (e engine) startServer(options ...string) string {
	e.t.Helper()
	name := uniqueName()
	e.t.Cleanup(func() { e.podman("kill", name) })
	e.podman(slices.Concat([]string{"run", "--detach", "--name", name}, options, []string{image, "sh", "-c", serveFiles})...).WantStatus(0)
	return name
}

// wantServed asks a container's published port.
func (e engine) wantServed(name string) {
	e.t.Helper()
	address := strings.TrimSpace(e.podman("port", name, "8080").WantStatus(0).Stdout)
	testkit.EventuallySucceeds(e.t, func() error {
		if result := e.Exec("curl", "-fsS", "--max-time", "20", "http://"+address); result.Stdout != "served\n" {
			return fmt.Errorf("the published port does not answer\n%s", result)
		}
		return nil
	})
}

func (e engine) inspect(name, format string) string {
	e.t.Helper()
	return strings.TrimSpace(e.podman("inspect", "--format", format, name).WantStatus(0).Stdout)
}
