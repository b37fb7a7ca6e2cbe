package bridge

import (
	"errors"
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
)

// The network is put together by hand, since Accept would configure this machine's own.
func TestCloseLeavesNothing(t *testing.T) {
	check := testkit.NoLeaks(t)
	host, end, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer end.Close()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.Sendmsg(int(end.Fd()), []byte{byte(roleDiagnostics)}, unix.UnixRights(fd), nil, 0), unix.Close(fd))
	}
	if err != nil {
		t.Fatal(err)
	}
	received, err := receiveSockets(host)
	if err != nil {
		t.Fatal(err)
	}
	network, err := Loopback()
	if err != nil {
		t.Fatal(err)
	}
	diagnostics, _ := received.takeNetlink(roleDiagnostics)
	servers := &servers{init: host, diagnostics: diagnostics}
	network.inside, network.closers = servers, append(network.closers, servers)

	dialed := make(chan error)
	go func() {
		_, err := network.Dial(80)
		dialed <- err
	}()
	if _, err := end.Read(make([]byte, 2)); err != nil {
		t.Fatal(err)
	}
	if err := network.Close(); err != nil {
		t.Error(err)
	}
	if err := <-dialed; !errors.Is(err, net.ErrClosed) {
		t.Error("a dial that init never answers:", err)
	}
	check(1)
}
