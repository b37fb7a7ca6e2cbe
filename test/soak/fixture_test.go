//go:build soak && linux

// Package soak puts the real binary under floods, stalls and shortages. Run it
// with make soak. The tests take turns, since they count the processes and
// change the resolver of the whole test network.
package soak

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == agentArgument {
		runAgent()
		return
	}
	testnet.Main(m)
}

const (
	patience = time.Minute
	// quick is far below every timeout that a refusal could be waiting for.
	quick    = 5 * time.Second
	echoPort = 7

	// What may stay after a flood: pooled pipes, and the scraper's own connection.
	spareDescriptors = 40
	spareGoroutines  = 8

	limitBlocks = `reason="limit"`
	descriptors = "process_open_fds"
	goroutines  = "go_goroutines"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A gauge reads the metrics of one process.
type gauge struct {
	t        *testing.T
	url      string
	page     func() string
	baseline map[string]float64
}

// newGauge takes a line that holds the address. fetch is for one in another network, and may be nil.
func newGauge(t *testing.T, line string, fetch func(url string) string) *gauge {
	t.Helper()
	_, rest, _ := strings.Cut(line, "http://")
	address := rest[:strings.IndexAny(rest, "/;")]
	g := &gauge{t: t, url: "http://" + address}
	if fetch == nil {
		fetch = g.get
	}
	g.page = func() string { return fetch(g.url + "/metrics") }
	g.baseline = map[string]float64{descriptors: g.sum(descriptors), goroutines: g.sum(goroutines)}
	return g
}

func (g *gauge) get(url string) string {
	g.t.Helper()
	response, err := http.Get(url)
	must(g.t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(g.t, err)
	return string(page)
}

// sum adds up the series whose name or labels hold text, but for times.
func (g *gauge) sum(text string) (total float64) {
	g.t.Helper()
	for line := range strings.Lines(g.page()) {
		if line[0] != '#' && strings.Contains(line, text) && !strings.Contains(line, "_timestamp_seconds") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(g.t, err)
			total += value
		}
	}
	return total
}

func (g *gauge) await(text string, least, most float64) {
	g.t.Helper()
	testkit.EventuallySucceeds(g.t, func() error {
		if got := g.sum(text); got < least || got > most {
			return fmt.Errorf("%s is %v, want %v to %v", text, got, least, most)
		}
		return nil
	})
}

func (g *gauge) wantExactly(text string, want int) {
	g.t.Helper()
	g.await(text, float64(want), float64(want))
}

func (g *gauge) wantAtLeast(text string, want int) {
	g.t.Helper()
	g.await(text, float64(want), 1e18)
}

func (g *gauge) wantNoLeak() {
	g.t.Helper()
	g.await(descriptors, 1, g.baseline[descriptors]+spareDescriptors)
	g.await(goroutines, 1, g.baseline[goroutines]+spareGoroutines)
}

// A box is a running sandbox with the agent in it and one tunnel open.
type box struct {
	*testnet.Process
	*gauge
	t *testing.T
	// origin is allowed, with the names below it. stranger is not.
	origin, stranger *testnet.Host
	refused          string // how the agent names the stranger
	orders           int
}

type boxOptions struct {
	flags     []string
	openFiles int
}

// newBox returns one that has not started, the flags that allow its origin, and the path of the agent.
func newBox(t *testing.T, u *testnet.User) (b *box, flags []string, agent string) {
	t.Helper()
	b = &box{t: t, origin: testnet.NewHost(t).Web().TCP(echoPort, testnet.Echo), stranger: testnet.NewHost(t).Web()}
	b.origin.Subdomain("*")
	b.refused = b.stranger.Name
	self, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	flags = []string{"--metrics-listen", "127.0.0.1:0", "--allow", b.origin.Name, "--allow", "*." + b.origin.Name, "--allow", b.origin.IPv4.String()}
	return b, flags, u.WriteFile("agent", string(self))
}

func startBox(t *testing.T, u *testnet.User, options boxOptions) *box {
	t.Helper()
	b, flags, agent := newBox(t, u)
	args := slices.Concat(
		[]string{"-c", `ulimit -n "$0" && exec egressbox run "$@"`, strconv.Itoa(cmp.Or(options.openFiles, 8192))},
		flags, options.flags, []string{"--", agent, agentArgument})
	b.Process = u.WithTimeout(3 * patience).Launch(u.Command("sh", args...))
	b.holdTunnel()
	b.gauge = newGauge(t, b.WaitFor("/metrics"), nil)
	return b
}

func (b *box) holdTunnel() {
	b.t.Helper()
	b.want(order{Verb: hold, Target: fmt.Sprintf("%s:%d", b.origin.IPv4, echoPort)}, "200")
}

func (b *box) do(o order) (outcomes tally) {
	b.t.Helper()
	o.Count, o.Parallel, o.GiveUp = cmp.Or(o.Count, 1), cmp.Or(o.Parallel, 32), cmp.Or(o.GiveUp, patience)
	must(b.t, json.NewEncoder(b.Stdin).Encode(o))
	b.orders++
	line := b.WaitFor(fmt.Sprintf("end %d.", b.orders))
	must(b.t, json.NewDecoder(strings.NewReader(line[strings.IndexByte(line, '{'):])).Decode(&outcomes))
	if o.Count >= 100 {
		b.t.Logf("%s %s: %v", o.Verb, o.Target, outcomes)
	}
	return outcomes
}

// want fails the test if anything ends otherwise than in one of the ways given.
func (b *box) want(o order, ways ...string) tally {
	b.t.Helper()
	outcomes := b.do(o)
	for outcome := range outcomes {
		if !slices.Contains(ways, outcome) {
			b.t.Fatalf("%+v gives %v, want only %q\n%.2000s", o, outcomes, ways, b.Stderr())
		}
	}
	return outcomes
}

func (b *box) wantTunnelAlive() {
	b.t.Helper()
	b.want(order{Verb: ping}, "ok")
}

// finish checks that the sandbox is as good as new, and ends it.
func (b *box) finish() testnet.Result {
	b.t.Helper()
	b.wantTunnelAlive()
	b.want(order{Verb: release}, "ok")
	b.wantExactly("egressbox_connections_active", 1)
	b.wantNoLeak()
	b.want(order{Verb: get, Target: b.origin.IPv4.String()}, "200")
	b.want(order{Verb: get, Target: b.refused}, "403")
	b.stranger.WantUntouched()
	must(b.t, b.Stdin.Close())
	return b.Wait().WantStatus(0)
}

func newUser(t *testing.T) *testnet.User { return testnet.NewUser(t, testnet.Ordinary) }

func startServe(t *testing.T, u *testnet.User) (*testnet.Process, *gauge) {
	t.Helper()
	serve := u.Start("serve", "--listen", "127.0.0.1:0")
	return serve, newGauge(t, serve.WaitFor("; sign in at"), nil)
}

// watch makes serve count as an approver.
func (g *gauge) watch(u *testnet.User) {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), http.MethodGet, g.url+"/v1/events", nil)
	must(g.t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(u.ReadFile("~/.local/state/egressbox/token")))
	response, err := http.DefaultClient.Do(request)
	must(g.t, err)
	go func() {
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
	}()
}
