//go:build linux

package attach_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// With few ports, the app and egressbox are sure to ask the resolver from the same ones.
func TestLookUpsThatShareASourcePortStayApart(t *testing.T) {
	forEach(t, only(testattach.Sidecar, testattach.Connected), func(t *testing.T, r *testattach.Rig) {
		allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t)
		allowed.Subdomain("*")
		r.Client.Admin("echo 40000 40063 > /proc/sys/net/ipv4/ip_local_port_range")
		r.Attach("--allow", "*."+allowed.Name)
		r.Client.Sh(python(`import socket, sys
for i in range(100):
    socket.gethostbyname("n%d.%s" % (i, sys.argv[1]))
    try: sys.exit("resolved " + socket.gethostbyname("n%d.%s" % (i, sys.argv[2])))
    except socket.gaierror: pass`, allowed.Name, other.Name)).WantStatus(0)
		wantReachable(r.Client, "last."+allowed.Name)
		other.WantUntouched()
	})
}
