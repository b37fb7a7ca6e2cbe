//go:build linux

package network_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheAppBackEndFiltersAndSaysThatItIsNoBoundary(t *testing.T) {
	t.Parallel()
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		b := start(t, u.WithEnv("API_TOKEN=secret", "COLOUR=blue"), "-q", "--backend", "app", "--fail-on-block", "--allow", allowed.Name)
		b.wantOutput(`echo "$COLOUR,$API_TOKEN"`, "blue,\n")
		for _, w := range []way{byVariables, byConnect, bySOCKS} {
			for _, scheme := range schemes {
				b.wantOutput(w.curl+scheme+allowed.Name, testnet.Greeting)
				b.wantFailure(w.curl+scheme+other.Name, "curl: (")
			}
		}
		other.WantUntouched()

		// The port is on the host's loopback, where every user could reach it.
		u.Exec("curl", "-si", "--proxy", b.proxy.Host, allowed.Name).WantStdout("407").WantAbsent(testnet.Greeting)
		b.wantOutput(byCapture.curl+other.Name, testnet.Greeting)
		wantLines(t, b.finish().WantStatus(123), "no boundary")
	})
}

// wantFiltered runs one allowed and one blocked request by capture, after any words in front of egressbox.
func wantFiltered(t *testing.T, u *testnet.User, launcher ...string) {
	t.Helper()
	testneed.Program(t, "curl", "curl")
	allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	script := byCapture.curl + allowed.Name + " && " + byVariables.curl + allowed.Name + " && mktemp >/dev/null && ! " + byCapture.curl + other.Name + " 2>/dev/null"
	command := append(launcher, testnet.Binary(t), "run", "--allow", allowed.Name, "--", "sh", "-c", script) //nolint:gocritic // the launcher is not used again
	wantLines(t, u.Exec(command[0], command[1:]...).WantStatus(0).WantStdout(testnet.Greeting+testnet.Greeting), "blocked "+other.Name)
	other.WantUntouched()
}

func TestAVeryLongTMPDIRWorks(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		wantFiltered(t, u.WithEnv("TMPDIR="+u.Mkdir("~/"+strings.Repeat(strings.Repeat("long", 50)+"/", 10))))
	})
}

// It is not parallel, because it changes the test network's own /etc.
func TestALinkedResolvConfWorks(t *testing.T) {
	const path = "/etc/resolv.conf"
	keeper := testnet.NewUser(t, testnet.Root) // it ends the test if /etc is the real one
	content := keeper.ReadFile(path)
	t.Cleanup(func() {
		must(t, os.Remove(path))
		keeper.WriteFile(path, content)
	})
	for name, target := range map[string]string{
		"systemd": ".." + keeper.WriteFile("/run/systemd/resolve/stub-resolv.conf", content),
		"WSL":     keeper.WriteFile("~/wsl/resolv.conf", content),
	} {
		t.Run(name, func(t *testing.T) {
			must(t, os.Remove(path))
			keeper.Symlink(target, path)
			testnet.ForEach(t, func(t *testing.T, u *testnet.User) { wantFiltered(t, u) })
		})
	}
}

func TestAKernelWithoutIPv6Works(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.Exec("/proc/self/exe", withoutIPv6, testnet.Binary(t), "run", "--", "python3", "-S", "-c", "import socket; socket.socket(socket.AF_INET6)").
			WantFailure().WantStderr("Address family not supported")
		wantFiltered(t, u, "/proc/self/exe", withoutIPv6)
	})
}

// withoutIPv6 makes the test binary a launcher, under which socket(2) fails as it does after ipv6.disable=1.
const withoutIPv6 = "without-ipv6"

func execWithoutIPv6(command []string) error {
	return testnet.ExecRefusing(testnet.RefusedSocket{Family: unix.AF_INET6, Errno: unix.EAFNOSUPPORT}, command)
}
