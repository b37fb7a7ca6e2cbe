//go:build linux

package shared

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTwoReplicasServeTwoProfilesAndOneDrains(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	forRed, forBlue := newOrigin(t), newOrigin(t)
	var replicas []*replica
	for range 2 {
		u := newOperator(t)
		u.WriteSettings(twoClients(forRed, forBlue, ""))
		replicas = append(replicas, start(t, u))
	}
	ways := [][2]string{{"http", "http://"}, {"http", "https://"}, {"socks5h", "https://"}}
	for _, r := range replicas {
		for _, way := range ways {
			r.curl(way[0], red, way[1]+forBlue.Name).WantFailure()
			r.curl(way[0], blue, way[1]+forRed.Name).WantFailure()
			r.curl(way[0], "red:blue-0123456789abcdef", way[1]+forRed.Name).WantFailure()
		}
		for _, login := range []string{"", ":", "red:", ":red-0123456789abcdef", "green:red-0123456789abcdef", red + "0"} {
			r.wantConnect(login, forRed.Address(443), http.StatusProxyAuthRequired)
		}
		r.WaitFor(`refused a wrong token for client "red"`)
		r.awaitReply("/metrics", fmt.Sprintf(`egressbox_blocked_total{domain=%q,reason="not_listed"} 3`, forBlue.Name))
	}
	forRed.WantUntouched()
	forBlue.WantUntouched()
	for _, r := range replicas {
		for _, way := range ways {
			r.curl(way[0], red, way[1]+forRed.Name).WantStatus(0).WantStdout(testnet.Greeting)
			r.curl(way[0], blue, way[1]+forBlue.Name).WantStatus(0).WantStdout(testnet.Greeting)
		}
	}

	rest := make(chan struct{})
	release := sync.OnceFunc(func() { close(rest) })
	defer release()
	slow := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "first half")
		_ = http.NewResponseController(w).Flush()
		<-rest
		fmt.Fprintln(w, "second half")
	})
	forRed.HTTP(8080, slow).HTTPS(8443, slow)
	leaving, staying := replicas[0], replicas[1]
	var downloads []*testnet.Process
	for _, url := range []string{"http://" + forRed.Address(8080), "https://" + forRed.Address(8443)} {
		download := leaving.user.Launch(leaving.user.Command("curl", "-fsSN", "--proxy", "http://"+red+"@"+leaving.proxy, url))
		download.WaitFor("first half")
		downloads = append(downloads, download)
	}
	leaving.signal(syscall.SIGTERM)
	testkit.Eventually(t, "the port to close", func() bool {
		conn, err := net.Dial("tcp", leaving.proxy)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	staying.tunnel(red, forRed)
	leaving.awaitReply("/metrics", "egressbox_connections_active 2")
	release()
	for _, download := range downloads {
		download.Wait().WantStatus(0).WantStdout("first half\nsecond half\n")
	}
	leaving.Wait().WantStatus(0).WantAbsent("cut the connections").WantAbsent("0123456789abcdef")
	if log := leaving.user.ReadFile(leaving.user.AuditLog); !strings.Contains(log, `"run":"blue"`) || strings.Contains(log, "0123456789abcdef") {
		t.Errorf("the log should name the client, and no token:\n%s", log)
	}
}

func TestDrainEndsAtItsLimitOrASecondSignal(t *testing.T) {
	t.Parallel()
	for drain, again := range map[string]bool{"100ms": false, "1h": true} {
		u, origin := newOperator(t), newOrigin(t)
		u.WriteSettings(twoClients(origin, origin, ""))
		r := start(t, u, "--drain", drain)
		tunnel := r.tunnel(red, origin)
		r.signal(syscall.SIGTERM)
		if r.WaitFor("draining"); again {
			wantAlive(t, tunnel)
			r.signal(syscall.SIGTERM)
		}
		r.Wait().WantStatus(0).WantStderr("cut the connections")
		wantCut(t, tunnel)
	}
}

func TestAnApprovalHoldsForItsClientAlone(t *testing.T) {
	t.Parallel()
	u, listed, asked := newOperator(t), newOrigin(t), newOrigin(t)
	u.WriteSettings(twoClients(listed, listed, ""))
	r := start(t, u)
	r.call("GET", "/v1/approvals", "")
	answer := func(login, decision string, want int) {
		t.Helper()
		waiting := r.send(login, "CONNECT", asked.Address(echoPort))
		name, _, _ := strings.Cut(login, ":")
		var open struct{ Approvals []struct{ ID string } }
		must(t, json.Unmarshal([]byte(r.awaitReply("/v1/approvals", fmt.Sprintf(`"name":%q`, name))), &open))
		if status, reply := r.call("POST", "/v1/approvals/"+open.Approvals[0].ID, fmt.Sprintf(`{"decision": %q}`, decision)); status != http.StatusOK {
			t.Fatalf("%s: %d %s", decision, status, reply)
		}
		if got := statusOf(waiting); got != want {
			t.Fatalf("after %s the client gets %d, want %d", decision, got, want)
		}
		r.awaitReply("/v1/approvals", `"approvals":[]`)
	}
	answer(red, "run", http.StatusOK)
	r.hangUp("reloaded")
	r.tunnel(red, asked)
	answer(blue, "once", http.StatusOK)
	var held struct{ Answers []struct{ ID string } }
	must(t, json.Unmarshal([]byte(r.awaitReply("/v1/answers", `"run":"red"`)), &held))
	if status, reply := r.call("DELETE", "/v1/answers/"+held.Answers[0].ID, ""); status != http.StatusOK || len(held.Answers) != 1 {
		t.Fatalf("withdrawing one of %v: %d %s", held.Answers, status, reply)
	}
	answer(red, "once", http.StatusOK)
	answer(blue, "save", http.StatusOK)
	r.tunnel(blue, asked)
	if !strings.Contains(u.ReadFile(u.SettingsFile), asked.Address(echoPort)) {
		t.Error("the rule was not saved")
	}

	asked = newOrigin(t)
	answer(red, "save-project", http.StatusOK)
	answer(blue, "deny", http.StatusForbidden)
	r.signal(syscall.SIGTERM)
	r.Wait()
	r = start(t, u)
	r.tunnel(red, asked)
	r.wantConnect(blue, asked.Address(echoPort), http.StatusForbidden)

	r.call("GET", "/v1/approvals", "")
	answer(blue, "save-deny", http.StatusForbidden)
	r.wantConnect(red, asked.Address(echoPort), http.StatusForbidden)
}

func TestOneClientLeavesRoomForTheOthers(t *testing.T) {
	t.Parallel()
	// With this few open files, the port takes 90 connections and a client 20.
	const openFiles, attempts = "240", 120
	for name, crowd := range map[string]func(*replica, *testnet.Host){
		"tunnels": func(r *replica, origin *testnet.Host) {
			conn := r.send(red, "CONNECT", origin.Address(echoPort))
			if statusOf(conn) == http.StatusServiceUnavailable {
				conn.Close()
			}
		},
		"idle":    func(r *replica, origin *testnet.Host) { leaveIfTold(r.send(red, "HEAD", "http://"+origin.Name)) },
		"unknown": func(r *replica, origin *testnet.Host) { leaveIfTold(r.send("", "HEAD", "http://"+origin.Name)) },
		"silent": func(r *replica, _ *testnet.Host) {
			// The reply shows that this SOCKS5 handshake has begun. No password follows.
			conn := r.dial()
			_, _ = conn.Write([]byte{5, 1, 2})
			_, _ = conn.Read(make([]byte, 2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, origin := newOperator(t), newOrigin(t)
			u.WriteSettings(twoClients(origin, origin, ""))
			r := await(t, u, u.Launch(u.Command("sh", append([]string{"-c", `ulimit -n "$0" && exec egressbox "$@"`, openFiles}, serveArgs()...)...)))
			first := r.tunnel(red, origin)
			for range attempts {
				crowd(r, origin)
			}
			r.tunnel(blue, origin)
			wantAlive(t, first)
			if name == "tunnels" || name == "silent" {
				r.awaitReply("/metrics", `reason="limit"}`)
			}
		})
	}
}

// leaveIfTold keeps a connection for the next request, unless the proxy ends it.
func leaveIfTold(conn net.Conn) {
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
	if err != nil {
		return
	}
	defer response.Body.Close()
	if response.Close {
		_, _ = io.Copy(io.Discard, conn)
	}
}
