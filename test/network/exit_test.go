//go:build linux

package network_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestWhatIsSentJustBeforeTheExitArrives(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "bash", "bash")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		heard := make(chan string, 1)
		count := func(from io.Reader) {
			size, err := io.Copy(io.Discard, from)
			heard <- fmt.Sprint(size, err)
		}
		host := testnet.NewHost(t).HTTP(80, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { count(r.Body) }))
		host.TCP(9, func(conn *net.TCPConn) {
			count(conn)
			<-t.Context().Done() // the run must end without an answer
		})
		to := "/dev/tcp/" + host.Name
		for script, size := range map[string]int{
			"echo hi >" + to + "/9":                                                  3,
			"head -c 1000000 /dev/zero >" + to + "/9":                                1000000,
			`printf 'POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi' >` + to + "/80": 2,
			`{ printf 'POST http://` + host.Name + `/ HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n'; head -c 1000000 /dev/zero; } >/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}`: 1000000,
			`exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; printf 'CONNECT ` + host.Address(9) + ` HTTP/1.1\r\n\r\n' >&3; read <&3; read <&3; echo hi >&3`:                         3,
		} {
			u.Run("run", "--allow", host.Name, "--", "bash", "-c", script).WantStatus(0)
			select {
			case got := <-heard:
				if want := fmt.Sprint(size, nil); got != want {
					t.Errorf("%s: the server got %s, want %s", script, got, want)
				}
			case <-time.After(patience):
				t.Fatalf("%s: nothing arrived", script)
			}
		}
		u.Run("run", "--fail-on-block", "--", "bash", "-c", "echo hi >/dev/tcp/"+host.IPv4.String()+"/9; :").WantStatus(123)
	})
}
