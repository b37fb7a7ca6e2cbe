//go:build linux

package network_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestUploadsAreNotPacedInside(t *testing.T) {
	testneed.Program(t, "python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		host := testnet.NewHost(t).Web()
		u.Run("run", "--allow", host.Name, "--", "python3", "-c", `import socket, sys
for to in ("127.0.0.1", 1021), (sys.argv[1], 443):
    print(socket.create_connection(to).getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 4).decode(), end=" ")`, host.Name).
			WantStatus(0).WantStdout("reno reno")
	})
}
