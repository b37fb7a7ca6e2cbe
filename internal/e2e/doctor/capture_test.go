//go:build linux

package doctor_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testneed"
	"github.com/egressbox/egressbox/internal/testnet"
)

// withoutNetfilter makes the test binary a launcher, under which socket(2) fails as it does with no nfnetlink.
const withoutNetfilter = "without-netfilter"

func execWithoutNetfilter(command []string) error {
	const load, skipUnless = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	const callOffset, familyOffset, protocolOffset = 0, 16, 32
	filter := []unix.SockFilter{
		{Code: load, K: callOffset},
		{Code: skipUnless, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: familyOffset},
		{Code: skipUnless, K: unix.AF_NETLINK, Jf: 3},
		{Code: load, K: protocolOffset},
		{Code: skipUnless, K: unix.NETLINK_NETFILTER, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return unix.Exec(command[0], command, os.Environ())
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

		result := uncaptured(run(viaProxy+bypassing+datagrams)...).WantStatus(0).WantStderr(warning, "capture is off")
		if want := strings.Repeat(testnet.Greeting, 3) + strings.Repeat("failed\n", 6); result.Stdout != want {
			t.Errorf("want the output %q\n%s", want, result)
		}
		direct.WantUntouched()
		other.WantUntouched()
		uncaptured("doctor").WantStatus(0).WantStdout(warning, "modprobe nft_tproxy")

		u.Run(run(bypassing)...).WantStatus(0).WantStdout(strings.Repeat(testnet.Greeting, 3)).WantAbsent(warning)
	})
}
