//go:build linux

package podman_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAttachToARunningContainer(t *testing.T) {
	forEachEngine(t, func(t *testing.T, e engine) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		name := e.startServer("--publish=127.0.0.1::8080")
		pid := "--pid=" + e.inspect(name, "{{.State.Pid}}")
		e.Run("attach", pid, "--check").WantStatus(1)
		filter := e.Start("attach", pid, "--allow", allowed.Name)
		filter.WaitFor("filtering")
		e.Run("attach", pid, "--check").WantStatus(0)
		e.podman(append([]string{"exec", name}, probe(allowed, other)...)...).WantStatus(0).WantStdout(testnet.Greeting)
		other.WantUntouched()
		e.wantServed(name)

		if err := filter.Kill(); err != nil {
			t.Fatal(err)
		}
		filter.Wait()
		e.Run("attach", pid, "--check").WantStatus(1)
		filter = e.Start("attach", pid)
		filter.WaitFor("filtering")
		e.podman("kill", name).WantStatus(0)
		filter.Wait().WantStatus(0)

		raw := e.startServer("--cap-add=NET_RAW")
		e.Run("attach", "--pid", e.inspect(raw, "{{.State.Pid}}")).WantStatus(125).WantStderr("NET_RAW")
	})
}

func TestAttachToABridge(t *testing.T) {
	t.Parallel()
	e := newEngine(t, testnet.Root)
	first, second := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	network := uniqueName()
	e.podman("network", "create", "--disable-dns", "--subnet=10.77.0.0/24", network).WantStatus(0)
	// The bridge exists only while a container is on it.
	server := e.startServer("--network="+network, "--ip=10.77.0.2", "--publish=127.0.0.1::8080")
	e.WriteSettings(fmt.Sprintf(`{
		"profiles": {"a": {"network": {"allowedDomains": [%q]}}, "b": {"network": {"allowedDomains": [%q]}}},
		"clients": {"one": {"addresses": ["10.77.0.2"], "profile": "a"}, "two": {"addresses": ["10.77.0.3"], "profile": "b"}}}`, first.Name, second.Name))
	device := e.podman("network", "inspect", "--format={{.NetworkInterface}}", network).WantStatus(0).Stdout
	e.Start("attach", "--interface", device[:len(device)-1]).WaitFor("filtering")

	e.podman(append([]string{"exec", server}, probe(first, second)...)...).WantStatus(0).WantStdout(testnet.Greeting)
	second.WantUntouched()
	e.wantServed(server)
	first.Forget()
	run := func(address string, command ...string) testnet.Result {
		return e.podman(slices.Concat([]string{"run", "--rm", "--network=" + network, "--ip=" + address, image}, command)...)
	}
	run("10.77.0.3", probe(second, first)...).WantStatus(0).WantStdout(testnet.Greeting)
	run("10.77.0.4", "curl", "-fsS", "http://"+first.Name).WantFailure()
	first.WantUntouched()
}
