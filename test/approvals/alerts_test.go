//go:build linux

package approvals_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A prometheus is a real one, with the shipped alerts.
type prometheus struct {
	t   *testing.T
	url string
}

// startPrometheus scrapes at the pace of a test. Its alerts that need a while to fire are not tested here.
func startPrometheus(t *testing.T, u *testnet.User, target string) prometheus {
	program := testneed.Program(t, "prometheus", "prometheus")
	shipped := func(name string) string {
		content, err := os.ReadFile(repository + "packaging/prometheus/" + name)
		must(t, err)
		return string(content)
	}
	u.WriteFile("~/prometheus/alerts.yml", shipped("alerts.yml"))
	config := strings.NewReplacer("127.0.0.1:7391", target, "15s", "500ms").Replace(shipped("prometheus.yml")) + "global: {evaluation_interval: 250ms}\n"
	free, err := net.Listen("tcp", anyPort)
	must(t, err)
	free.Close()
	u.Launch(u.Command(program, "--config.file", u.WriteFile("~/prometheus/prometheus.yml", config),
		"--storage.tsdb.path", u.Path("~/prometheus/data"), "--web.listen-address", free.Addr().String()))
	return prometheus{t, "http://" + free.Addr().String()}
}

func (p prometheus) has(query string) bool {
	status, reply := fetch("GET", p.url+"/api/v1/query?query="+url.QueryEscape(query), "")
	return status == 200 && strings.Contains(reply, `"value"`)
}

func (p prometheus) await(query string, args ...any) {
	p.t.Helper()
	query = fmt.Sprintf(query, args...)
	testkit.Eventually(p.t, query, func() bool { return p.has(query) })
}

func (p prometheus) awaitAlert(name, domain string) {
	p.t.Helper()
	p.await(`ALERTS{alertstate="firing", alertname="Egressbox%s", domain=%q}`, name, domain)
}

func TestPrometheusAlertsOnEveryBlock(t *testing.T) {
	t.Parallel()
	u, listed := newUser(t), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	p := startPrometheus(t, u, s.address())
	block := func(name string) { u.Run("run", "--", "curl", "-fsS", name).WantFailure() }
	mismatch := func() {
		u.Run("run", "--allow", listed.Name, "--", "curl", "-fsS", "--connect-to", "::"+listed.Name, "https://tried.test").WantFailure().WantStderr("--allow tried.test")
	}
	restart := func(meanwhile func()) {
		must(t, s.Kill())
		s.Wait()
		meanwhile()
		s = startServe(t, u, s.address())
	}
	u.Run("run", "--allow", listed.Name, "--", "curl", "-fsS", listed.Name).WantStatus(0)
	p.await(`egressbox_requests_total{decision="allowed"} > 0`)
	if p.has("ALERTS") {
		t.Error("allowed traffic raised an alert")
	}

	t.Log("first blocks")
	block("first.test")
	mismatch()
	p.awaitAlert("DomainBlocked", "first.test")
	p.awaitAlert("SuspiciousBlock", "tried.test")
	if p.has(fmt.Sprintf(`egressbox_blocked_total{domain=%q}`, listed.Name)) {
		t.Error("the allowed host has a block")
	}

	t.Log("while serve is down")
	testkit.Eventually(t, "serve to note the scrape", func() bool { s.metrics(); return u.Exists(stateDir + "/scraped.v1") })
	restart(func() {
		block("unseen.test")
		u.Run("run", "--", "sh", "-c", "getent ahostsv4 $(seq -f chunk%g.exfil.test 1200)").WantFailure()
	})
	p.awaitAlert("DomainBlocked", "unseen.test")
	p.awaitAlert("NameFlood", "")
	if exposed := s.metrics(); strings.Contains(exposed, "first.test") || !strings.Contains(exposed, `{domain="unseen.test",reason="not_listed"} 1`+"\n") {
		t.Errorf("a block is not counted exactly once:\n%.3000s", exposed)
	}

	t.Log("a repeat after a restart, which leaves the counter as it was")
	must(t, s.Signal(syscall.SIGTERM))
	s.Wait().WantStatus(0)
	s = startServe(t, u, s.address())
	repeated := float64(time.Now().UnixMilli()) / 1000
	mismatch()
	// The alert of the first is still firing, so this shows that it would fire alone.
	p.await(`egressbox_last_block_timestamp_seconds{domain="tried.test"} >= %f and egressbox_blocked_total == 1`, repeated)
}

func TestBlockThatNoScrapeShowedOutlivesServe(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	b := startBox(t, u)
	b.fails(proxied + host.Name)
	s := startServe(t, u, anyPort)
	b.fails(proxied + host.Name)
	b.end()
	u.Run("run", "--network", "open", "--", "curl", "-fsS", host.Name).WantStatus(0)
	must(t, s.Kill())
	s.Wait()
	contains(t, startServe(t, u, anyPort).metrics(), blockedSeries(host, 2), fmt.Sprintf("egressbox_unlisted_total{domain=%q} 1\n", host.Name))
}
