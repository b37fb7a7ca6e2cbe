//go:build linux

package approvals_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func blockedSeries(host *testnet.Host, count int) string {
	return fmt.Sprintf("egressbox_blocked_total{domain=%q,reason=\"not_listed\"} %d\n", host.Name, count)
}

func TestRunOutlivesServe(t *testing.T) {
	t.Parallel()
	u, listed, other := newUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	b := startBox(t, u, "--allow", listed.Name)

	t.Log("absent")
	u.Run("approvals").WantStatus(125).WantStderr("egressbox serve")
	b.succeeds(proxied + listed.Name)
	b.fails(proxied + other.Name)

	t.Log("late, and at first unwatched")
	s := startServe(t, u, anyPort)
	u.Run("serve", "--listen", anyPort).WantStatus(125).WantStderr("already")
	b.fails(proxied + other.Name)
	other.WantUntouched()
	s.questions()
	wait := b.begin(proxied + other.Name)
	id := awaitQuestion(t, s.questions, other.Address(80))
	u.Run("approvals").WantStatus(0).WantStdout(id, other.Address(80), u.Project)

	t.Log("killed and restarted while a question is open")
	must(t, s.Kill())
	s.Wait()
	u.Run("approvals").WantStatus(125).WantStderr("not running")
	s = startServe(t, u, anyPort)
	s.answer(awaitQuestion(t, s.questions, other.Address(80)), approvals.Once)
	b.finishes(wait)
	s.call(409, "POST", "/v1/approvals/"+id, decisionBody(approvals.Save))

	t.Log("stalled")
	must(t, s.Signal(syscall.SIGSTOP))
	testkit.Eventually(t, "serve to stop", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.Pid))
		return strings.Contains(string(stat), ") T ")
	})
	b.succeeds(captured + listed.Name)
	b.fails(proxied + other.Name)
	u.Run("run", "--allow", listed.Name, "--", "curl", "-fsS", listed.Name).WantStatus(0)
	b.end()
	must(t, s.Signal(syscall.SIGCONT))
	// No scrape has shown the blocks from before this serve.
	testkit.Eventually(t, "serve to catch up", func() bool {
		now := s.metrics()
		return strings.Contains(now, blockedSeries(other, 3)) && strings.Contains(now, "egressbox_sandboxes_active 0\n")
	})
	must(t, s.Signal(syscall.SIGTERM))
	s.Wait().WantStatus(0)
}

func TestShortRunIsInTheNextScrape(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t)
	s := startServe(t, u, anyPort)
	for count := 1; count <= 5; count++ {
		u.Run("run", "--", "curl", "-fsS", host.Name).WantFailure()
		contains(t, s.metrics(), blockedSeries(host, count), "egressbox_sandboxes_active 0\n")
	}
	contains(t, s.call(200, "GET", "/healthz", "", "Authorization", ""), `"status":"ok"`, `"usable":true`)
}

func TestPrometheusFindsADomainThatAFinishedRunWasRefused(t *testing.T) {
	t.Parallel()
	program := testneed.Program(t, "prometheus", "prometheus")
	u, host := newUser(t), testnet.NewHost(t)
	// The network is the tests' own, so the packaged file's default port is free.
	server := u.Start("serve")
	server.WaitFor("listening on http://127.0.0.1:7391")
	u.Run("run", "--", "curl", "-fsS", "https://"+host.Name).WantFailure()

	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		content, err := os.ReadFile(repository + "packaging/prometheus/" + name)
		must(t, err)
		u.WriteFile(name, strings.ReplaceAll(string(content), "15s", "200ms"))
	}
	u.Launch(u.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090"))
	testkit.Eventually(t, "Prometheus to know the domain", func() bool {
		_, reply := fetch("GET", "http://127.0.0.1:9090/api/v1/query?query=topk(1,egressbox_blocked_total)", "")
		return strings.Contains(reply, fmt.Sprintf(`"domain":%q`, host.Name))
	})
}

func TestOneRunServesItsOwnMetrics(t *testing.T) {
	t.Parallel()
	u, hook, host := newUser(t), startReceiver(t), testnet.NewHost(t).Web()
	b := startBox(t, u, "--metrics-listen", anyPort, "--webhook", hook.url)
	_, url, _ := strings.Cut(b.WaitFor("/metrics"), "metrics at ")
	shows := func(line string) {
		t.Helper()
		testkit.Eventually(t, line, func() bool {
			_, reply := fetch("GET", url, "")
			return strings.Contains(reply, "\n"+line)
		})
	}
	wait := b.begin(captured + "https://" + host.Name)
	shows("egressbox_approvals_pending 1\n")
	hook.next().answer(approvals.Once)
	b.finishes(wait)
	shows("egressbox_approvals_pending 0\n")
	shows(`egressbox_approvals_total{decision="once",kind="network"} 1`)
	shows(`egressbox_requests_total{decision="allowed",via="transparent"} 1`)
	shows("egressbox_dial_seconds_count 1\n")
	shows("egressbox_sandboxes_active 1\n")
	shows("egressbox_connections_active 0\n")

	origin := strings.TrimSuffix(url, "/metrics")
	if status, _ := fetch("GET", origin+"/v1/approvals", ""); status != 404 {
		t.Errorf("the API answers %d", status)
	}
	u.Run("run", "--metrics-listen", strings.TrimPrefix(origin, "http://"), "--", "true").WantStatus(125).WantStderr("in use", "--metrics-listen")
}

func TestBadRequestsSettleNothing(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	s.questions()
	b := startBox(t, u, "--name", "\x1b[2J\nname")
	wait := b.begin(proxied + host.Name)
	id := awaitQuestion(t, s.questions, host.Address(80))
	path, once := "/v1/approvals/"+id, decisionBody(approvals.Once)
	s.call(401, "POST", path, once, "Authorization", "Bearer wrong")
	s.call(403, "POST", path, once, "Origin", "http://other.test")
	s.call(403, "POST", path, once, "Host", "other.test")
	s.call(400, "POST", path, "{")
	s.call(413, "POST", path, once+strings.Repeat(" ", 20<<10))
	u.Run("approvals", "answer", id, "yes").WantStatus(125).WantStderr("once, run, save")
	u.Run("approvals", "answer", "unknown", "once").WantStatus(125).WantStderr("egressbox approvals")
	u.Run("approvals").WantStatus(0).WantStdout(id, `\x1b[2J`).WantAbsent("\x1b")
	host.WantUntouched()
	s.answer(id, approvals.Once)
	b.finishes(wait)
}

func TestNoGrantReachesServeOrTheSecret(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		hook, neighbour := startReceiver(t), startReceiver(t)
		secretFile := u.WriteFile("~/keys/webhook", secret)
		u.WriteFile("~/keys/other", "granted")
		u.WriteSettings(fmt.Sprintf(`{"network": {"allowAllUnixSockets": true}, "approvals": {"webhook": {"url": %q, "secretFile": %q}}}`, hook.url, secretFile))
		twin, err := net.Listen("unix", u.Path("~/keys/twin.sock"))
		must(t, err)
		defer twin.Close()
		must(t, os.Chmod(u.Path("~/keys/twin.sock"), 0o777))
		s := startServe(t, u, "0.0.0.0:0")
		port, otherPort := s.url[strings.LastIndex(s.url, ":"):], neighbour.url[strings.LastIndex(neighbour.url, ":"):]
		alias := testnet.NewHost(t).ResolveTo(testnet.NearIPv4)

		b := startBox(t, u.WithEnv("EGRESSBOX_WEBHOOK_SECRET="+secret), "--write", u.Home, "--network", "open",
			"--allow", "localhost"+port, "--allow", "localhost"+otherPort, "--allow", testnet.NearIPv4.String(), "--allow", alias.Name)
		for _, curl := range []string{proxied + "--noproxy '' ", captured} {
			wait := b.begin(curl + "-d {} localhost" + otherPort)
			neighbour.next().reply(200, "")
			b.finishes(wait)
			for _, name := range []string{"localhost", "host.egressbox.internal", testnet.NearIPv4.String(), alias.Name} {
				b.fails(curl + name + port + "/healthz")
			}
		}
		const connect = "python3 -Sc 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' "
		b.succeeds(connect + "~/keys/twin.sock")
		b.fails(connect + stateDir + "/serve.sock")
		b.succeeds("grep granted ~/keys/other")
		b.succeeds("cat " + stateDir + "/token ~/keys/webhook /proc/*/environ; echo x >" + stateDir + "/token; true")
		b.fails("mv ~/keys ~/moved")
		b.fails("mv ~/.local ~/moved")
		b.end().WantAbsent(s.token).WantAbsent(secret).WantStderr("no sandbox may reach the port of egressbox serve")
		contains(t, u.ReadFile(stateDir+"/token"), s.token)
		hook.wantNoMore()

		for _, grant := range [][]string{{"--read", u.Path(stateDir + "/token")}, {"--write", u.Path(stateDir)}, {"--read", secretFile}, {"--env", "EGRESSBOX_WEBHOOK_SECRET"}} {
			args := append(append([]string{"run"}, grant...), "--", "sh", "-c", "env; cat "+stateDir+"/token ~/keys/webhook")
			u.WithEnv("EGRESSBOX_WEBHOOK_SECRET=" + secret).Run(args...).WantAbsent(s.token).WantAbsent(secret)
		}
	})
}
