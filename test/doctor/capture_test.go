//go:build linux

package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// withoutNetfilter makes the test binary a launcher, under which socket(2) fails as it does with no nfnetlink.
const withoutNetfilter = "without-netfilter"

func execWithoutNetfilter(command []string) error {
	return testnet.ExecRefusing(testnet.RefusedSocket{Family: unix.AF_NETLINK, Protocol: unix.NETLINK_NETFILTER, Errno: unix.EPROTONOSUPPORT}, command)
}

func TestWithoutCaptureOnlyTheProxyLeadsOut(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	const warning = "only programs that obey the proxy variables have a network"
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		uncaptured := func(args ...string) testnet.Result {
			return u.Exec("/proc/self/exe", append([]string{withoutNetfilter, testnet.Binary(t)}, args...)...)
		}
		// All of direct is allowed, but it is only ever tried without the proxy.
		proxied, direct, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		run := func(script string) []string {
			return []string{
				"run", "-q", "--allow", proxied.Name, "--allow", direct.Name, "--allow", direct.IPv4.String(), "--allow", direct.IPv6.String(),
				"--", "bash", "-c", script,
			}
		}
		var viaProxy, bypassing string
		for _, name := range []string{proxied.Name, other.Name} {
			viaProxy += fmt.Sprintf(`curl -fs http://%[1]s || echo failed; curl -fs https://%[1]s || echo failed
				curl -fs --proxy "$EGRESSBOX_SOCKS" https://%[1]s || echo failed; `, name)
		}
		for _, host := range []string{direct.Name, direct.IPv4.String(), "[" + direct.IPv6.String() + "]"} {
			bypassing += "curl -fs --noproxy '*' http://" + host + " || echo failed; "
		}
		datagrams := fmt.Sprintf("echo >/dev/udp/%s/53; echo >/dev/udp/%s/443; true", direct.IPv4, direct.IPv6)

		result := uncaptured(run(viaProxy+bypassing+datagrams)...).WantStatus(0).WantStderr(warning, "capture is off", "`egressbox doctor` gives the fix")
		if want := strings.Repeat(testnet.Greeting, 3) + strings.Repeat("failed\n", 6); result.Stdout != want {
			t.Errorf("want the output %q\n%s", want, result)
		}
		direct.WantUntouched()
		other.WantUntouched()
		uncaptured("doctor").WantStatus(0).WantStdout(warning, "modprobe nft_tproxy")

		u.Run(run(bypassing)...).WantStatus(0).WantStdout(strings.Repeat(testnet.Greeting, 3)).WantAbsent(warning)
	})
}
