//go:build linux

package library_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// wantNoLeak returns a check that each goroutine, descriptor and process made from now on has gone.
func wantNoLeak(t *testing.T) func() {
	processes := func() []string {
		// The test network has its own /proc, so an orphan shows too.
		all, _ := filepath.Glob("/proc/[0-9]*")
		return all
	}
	before, check := processes(), testkit.NoLeaks(t)
	return func() {
		t.Helper()
		check(0)
		// One that was killed with its parent stays until init has reaped it.
		testkit.Eventually(t, "the processes to go", func() bool {
			return !slices.ContainsFunc(processes(), func(each string) bool { return !slices.Contains(before, each) })
		})
	}
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func TestAnEndedSandboxLeavesNothing(t *testing.T) {
	u := asUser(t)
	tunnel := testnet.NewHost(t).TCP(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", strings.Repeat("x", 4<<20), "\nopen\n")
		_, _ = io.Copy(io.Discard, conn) // an echo would keep a pipe in Go's pool
	})
	pooled, intercepted, undecided := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	defer webhook.Close()
	u.WriteSettings("{}")
	busy := fmt.Sprintf(`setsid sleep 600 & curl -s %s & curl -fsS %s https://%s >/dev/null && curl -sN --noproxy '*' %s | grep --line-buffered -x open`,
		undecided.Name, pooled.Name, intercepted.Name, tunnel.Address(7000))

	for _, backend := range []string{"bwrap", "builtin"} {
		for _, ending := range []string{"Close", "the sandbox's context", "the command's context", "Close with no Wait"} {
			t.Run(backend+"/"+ending, func(t *testing.T) {
				check := wantNoLeak(t)
				boxCtx, cancelBox := context.WithCancel(t.Context())
				cmdCtx, cancelCmd := context.WithCancel(t.Context())
				defer cancelBox()
				defer cancelCmd()
				asked := make(chan struct{})
				box, err := egressbox.Start(boxCtx, egressbox.Config{
					Allow: []string{tunnel.Address(7000), pooled.Name, intercepted.Name}, UserSettings: true, OnEvent: func(egressbox.Event) {},
					Settings: fmt.Appendf(nil, `{"isolation": {"backend": %q}, "approvals": {"webhook": {"url": %q}},
						"network": {"publish": [%s], "allowLocalBinding": true}, "filesystem": {"denyRead": [".env"]},
						"credentials": [{"env": "TOKEN", "hosts": [%q], "from": {"command": ["echo", "a-long-enough-secret"]}}]}`,
						backend, webhook.URL, freePort(t), intercepted.Name),
					Approve: func(ctx context.Context, _ egressbox.Question) egressbox.Answer {
						close(asked)
						<-ctx.Done()
						return ""
					},
				})
				must(t, err)
				u.WriteFile(".env", "")
				cmd := box.Command(cmdCtx, "sh", "-c", busy)
				cmd.Stderr, cmd.Stdin = new(strings.Builder), strings.NewReader("")
				wantLine(t, startWithOutput(t, cmd), "open\n")
				<-asked
				cause := context.Canceled
				switch ending {
				case "the sandbox's context":
					cancelBox()
				case "the command's context":
					cancelCmd()
				default:
					must(t, box.Close())
					cause = nil
				}
				if ending != "Close with no Wait" {
					if err := cmd.Wait(); statusOf(err) != 137 || cause != nil && !errors.Is(err, cause) {
						t.Errorf("got %v", err)
					}
				}
				if ending == "the command's context" {
					must(t, box.Close())
				}
				check()
			})
		}
	}
}

func TestASandboxThatNeverRanLeavesNothing(t *testing.T) {
	asUser(t)
	check := wantNoLeak(t)
	unused := start(t, egressbox.Config{})
	_, err := unused.Command(t.Context(), "true").StdoutPipe()
	must(t, errors.Join(err, unused.Close()))
	failed := start(t, egressbox.Config{})
	if _, err := failed.Command(t.Context(), "no-such-program").Output(); err == nil {
		t.Error("it ran")
	}
	must(t, failed.Close())

	// The context ends while an approver, and then a credential's command, holds the launch up.
	ctx, cancel := context.WithCancel(t.Context())
	asking := start(t, egressbox.Config{Approve: func(ctx context.Context, _ egressbox.Question) egressbox.Answer {
		cancel()
		<-ctx.Done()
		return ""
	}})
	if err := asking.Shell(ctx, "git reset --hard").Run(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, asking.Close())
	mark := filepath.Join(t.TempDir(), "mark")
	ctx, cancel = context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := egressbox.Start(ctx, egressbox.Config{Settings: fmt.Appendf(nil,
			`{"credentials": [{"env": "TOKEN", "hosts": ["a.test"], "from": {"command": ["sh", "-c", "sleep 600 & touch %s; wait"]}}]}`, mark)})
		ended <- err
	}()
	testkit.EventuallySucceeds(t, func() error { _, err := os.Stat(mark); return err })
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the launch ended with %v", err)
	}
	check()
}
