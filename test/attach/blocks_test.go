//go:build linux

package attach_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestDatagramsAndMereLookUpsAreBlocks(t *testing.T) {
	forEach(t, testattach.Distinct, func(t *testing.T, rig *testattach.Rig) {
		listed, web := testnet.NewHost(t), testnet.NewHost(t).Web()
		hook := httptest.NewServer(http.NotFoundHandler()) // No question is asked.
		defer hook.Close()
		rig.User.WriteSettings(fmt.Sprintf(`{"approvals": {"webhook": {"url": %q}}}`, hook.URL))
		filter := rig.Attach("--log-stdout", "--fail-on-block", "--allow", listed.Name, "--allow", web.Name)
		const send = `import socket, sys
for host, port in zip(sys.argv[1::2], sys.argv[2::2]):
    family, _, _, _, to = socket.getaddrinfo(host, port)[0]
    try: socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", to)
    except PermissionError: pass`
		rig.Client.Sh(python(send, listed.Name, 123, listed.IPv6, 9, web.Name, 443)).WantStatus(0)
		wantReachable(rig.Client, "https://"+web.Name)
		rig.Client.Sh("dig +short data.exfil.test").WantStatus(0).WantStdout("198.1")
		must(t, filter.Signal(syscall.SIGTERM))

		var blocks []string
		for _, line := range decisionsIn(t, filter.Wait().WantStatus(123).Stdout) {
			if line.Decision == policy.Blocked {
				blocks = append(blocks, fmt.Sprint(line.Via, " ", line.Target(), " ", line.Reason))
			}
			if line.Peer.IsValid() != (rig.Way == testattach.Gateway) {
				t.Errorf("the peer of %+v", line)
			}
		}
		slices.Sort(blocks)
		want := fmt.Sprintf("dns data.exfil.test not_listed, udp [%s]:9 not_tcp, udp %s not_tcp", listed.IPv6, listed.Address(123))
		if got := strings.Join(blocks, ", "); got != want {
			t.Errorf("got the blocks %q, want %q", got, want)
		}
		if arrived := listed.Seen().Datagrams + web.Seen().Datagrams; arrived > 0 {
			t.Errorf("%d datagrams arrived", arrived)
		}
	})
}

func TestSearchListMakesNoUnlistedHosts(t *testing.T) {
	forEach(t, only(testattach.Connected), func(t *testing.T, rig *testattach.Rig) {
		listed, unlisted := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		rig.Client.SetResolvConf("nameserver 192.0.2.53\nsearch svc.cluster.test cluster.test\noptions ndots:5\n")
		filter := rig.Attach("--network", "open", "--allow", listed.Name, "--report", rig.User.Path("~/report.json"))
		wantReachable(rig.Client, listed.Name, unlisted.Name)
		stop(t, filter)
		var result report.Report
		must(t, json.Unmarshal([]byte(rig.User.ReadFile("~/report.json")), &result))
		if got, want := fmt.Sprint(result.Unlisted), "[{"+unlisted.Name+" 80 1}]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
