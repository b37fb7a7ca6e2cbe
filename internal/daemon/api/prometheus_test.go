package api

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

const packaging = "../../../packaging/"

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.Command(testneed.Program(t, "promtool", "prometheus"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestFloodOfNamesLeavesEverythingBounded(t *testing.T) {
	const runs, names = 10, 2000
	f := start(t)
	for i := range runs {
		run := f.join(fmt.Sprint("flood", i))
		run.decide("example.com", policy.Blocked, policy.ReasonNotListed, 2)
		for j := range names {
			run.decide(fmt.Sprintf("n%d-%d.example.com", i, j), policy.Blocked, policy.ReasonNotListed, 1)
		}
		// Close would not wait long for a serve that is slow.
		testkit.Eventually(t, "serve to catch up", func() bool {
			return slices.ContainsFunc(f.hub.Sandboxes(), func(s runlink.Sandbox) bool { return s.ID == run.sandbox.ID && s.Blocked == names+2 })
		})
		run.Close()
	}
	var exposed string
	testkit.Eventually(t, "every block to be counted", func() bool {
		exposed = f.expect(200, "GET", "/metrics", "")
		return strings.Contains(exposed, fmt.Sprintf(`egressbox_requests_total{decision="blocked",via="dns"} %d`, runs*(names+2)))
	})
	if named := len(regexp.MustCompile(`blocked_total\{domain=".*example.com"`).FindAllString(exposed, -1)); named != 1000 {
		t.Errorf("%d domains have a series", named)
	}
	contains(t, exposed, fmt.Sprintf(`{domain="other",reason="not_listed"} %d`, runs*names-999))
	tables := f.feed.activity
	if top := tables.report("", 1).Blocked[0]; top.Rule != "example.com" || top.Count != 2*runs {
		t.Errorf("the flood pushed out the most blocked host: %+v", top)
	}
	if len(tables.blocked.rows) > maxBlockedHosts || cap(tables.recent) > 3*maxRecent || !tables.report("", 0).BlockedDropped {
		t.Errorf("the tables hold %d hosts and %d decisions", len(tables.blocked.rows), cap(tables.recent))
	}
}

func TestPromtoolAcceptsMetricsAndPackaging(t *testing.T) {
	f := start(t)
	run := f.join("web")
	run.decide("[2001:db8::1]:443", policy.Blocked, policy.ReasonDenylist, 1)
	run.Close()
	promtool(t, f.expect(200, "GET", "/metrics", ""), "check", "metrics")
	promtool(t, "", "check", "config", packaging+"prometheus/prometheus.yml")
	promtool(t, "", "test", "rules", packaging+"prometheus/alerts_test.yml")

	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, readFile(t, packaging+"grafana/dashboard.json"))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			query := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h", "$instance", ".*").Replace(target.Expr)
			rules += fmt.Sprintf("  - {record: panel%d:query%d, expr: %q}\n", i, j, query)
		}
	}
	contains(t, rules, "egressbox_blocked_total")
	path := filepath.Join(t.TempDir(), "dashboard.yml")
	must(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}

func TestPackagingAndManualNameRealMetrics(t *testing.T) {
	exposed := start(t).expect(200, "GET", "/metrics", "")
	selectors, matchers := regexp.MustCompile(`(egressbox_\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"([^"]*)"`)
	manual := readFile(t, "../../../docs/metrics.md")
	for _, text := range []string{readFile(t, packaging+"prometheus/alerts.yml"), readFile(t, packaging+"grafana/dashboard.json"), manual} {
		found := selectors.FindAllStringSubmatch(strings.ReplaceAll(text, `\"`, `"`), -1)
		if len(found) == 0 {
			t.Errorf("no metric in %.60s", text)
		}
		for _, selector := range found {
			series := strings.Join(regexp.MustCompile(`(?m)^(# TYPE )?`+selector[1]+`[ {].*`).FindAllString(exposed, -1), "\n")
			contains(t, series, selector[1])
			for _, matcher := range matchers.FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(matcher[2], "|") {
					if matcher[1] != "instance" {
						contains(t, series, fmt.Sprintf("%s=%q", matcher[1], value))
					}
				}
			}
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (egressbox_\w+)`).FindAllStringSubmatch(exposed, -1) {
		contains(t, manual, "`"+family[1]+"`")
	}
	contains(t, readFile(t, packaging+"prometheus/prometheus.yml"), runlink.DefaultAddress)
}
