//go:build linux

package library_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTheUploadOfAKilledCommandIsReset(t *testing.T) {
	testneed.Program(t, "bash", "bash")
	asUser(t)
	for _, cause := range []string{"Close", "cancel"} {
		begun, ended := make(chan struct{}), make(chan error, 1)
		host := testnet.NewHost(t).TCP(9, func(conn *net.TCPConn) {
			_, _ = conn.Read(make([]byte, 1))
			close(begun)
			_, err := io.Copy(io.Discard, conn)
			ended <- err
		})
		var notices transcript
		box := start(t, egressbox.Config{Allow: []string{host.Name}, OnNotice: notices.add})
		ctx, cancel := context.WithCancel(t.Context())
		cmd := box.Command(ctx, "bash", "-c", "{ printf letters; sleep 600; } >/dev/tcp/"+host.Name+"/9")
		must(t, cmd.Start())
		<-begun
		if cause == "Close" {
			must(t, box.Close())
		}
		cancel()
		if cmd.Wait() == nil {
			t.Errorf("%s: the command succeeded", cause)
		}
		if err := <-ended; !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("%s: the server saw %v", cause, err)
		}
		testkit.Eventually(t, cause+": no notice", func() bool { return strings.Contains(notices.String(), "an upload to "+host.Address(9)+" was cut") })
	}
}
