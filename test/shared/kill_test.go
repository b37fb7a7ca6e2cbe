//go:build linux

package shared

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestAKilledProxyResetsBothSides(t *testing.T) {
	t.Parallel()
	ended := make(chan error, 1)
	origin := testnet.NewHost(t).TCP(echoPort, func(conn *net.TCPConn) {
		_, err := io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
		ended <- err
	})
	u := newOperator(t)
	u.WriteSettings(twoClients(origin, origin, ""))
	r := start(t, u)
	tunnel := r.tunnel(red, origin)
	r.signal(syscall.SIGKILL)
	wantCut(t, tunnel)
	if err := <-ended; !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the server saw %v", err)
	}
}
