package sharedproxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// anyone is the name of the one client of a proxy that asks for no token. No
// entry of "clients" can have it.
const anyone = ""

// A client is a way out of its own: it shares no answer, cache or connection with another.
type client struct {
	identity   identity
	egress     *egress.Egress
	recorder   *events.Recorder
	wrongToken rate.Sometimes
}

// A clientSet holds the clients by name. It is replaced, never changed.
type clientSet map[string]*client

// clients keeps the clientSet in step with the settings.
type clients struct {
	scope    *workspace.Scope
	server   *api.Server
	ownPorts []uint16
	notify   func(string)
	current  atomic.Pointer[clientSet]

	mu       sync.Mutex // held across a reload
	settings *config.Settings
	notices  []string // given already
	// needsTokens stays true once there has been a client, so no edit can open the proxy to all.
	needsTokens bool
	closed      bool
}

func newClients(scope *workspace.Scope, server *api.Server, ownPorts []uint16, notify func(string)) (*clients, error) {
	c := &clients{scope: scope, server: server, ownPorts: ownPorts, notify: notify, notices: scope.Settings.Notices}
	c.current.Store(&clientSet{})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c, c.apply(scope.Settings)
}

// choose is as in [proxy.NewGate].
func (c *clients) choose(user, password string) *proxy.Proxy {
	all := *c.current.Load()
	if open := all[anyone]; open != nil {
		return open.egress.Proxy
	}
	// Digests have one length, so the time taken tells nothing of a token's.
	given := sha256.Sum256([]byte(password))
	named := all[user]
	if named == nil {
		return nil
	}
	if subtle.ConstantTimeCompare(given[:], named.identity.token[:]) != 1 {
		named.wrongToken.Do(func() { c.notify(fmt.Sprintf("refused a wrong token for client %q", user)) })
		return nil
	}
	return named.egress.Proxy
}

func (c *clients) summary() string {
	switch all := *c.current.Load(); {
	case all[anyone] != nil:
		return "every program on this machine, with no token"
	case len(all) == 1:
		return "1 client"
	default:
		return fmt.Sprintf("%d clients", len(all))
	}
}

// follow is reload for an edit that nobody has vouched for with a signal.
func (c *clients) follow() error {
	if file := c.scope.Settings.Files.User; c.scope.Request.Trust.CouldWrite(file) {
		return fmt.Errorf("%s lies in a folder that a sandbox could write; check it, and send SIGHUP to load it", file)
	}
	return c.reload()
}

func (c *clients) save(rule policy.Rule, forProject bool) error {
	if err := c.scope.SaveRule(rule, forProject); err != nil {
		return err
	}
	return c.follow()
}

// reload reads the settings and the tokens again. After an error nothing has changed.
func (c *clients) reload() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errors.New("the shared proxy has stopped")
	}
	settings, err := c.settings.Reload()
	if err != nil {
		return err
	}
	return c.apply(settings)
}

func (c *clients) apply(settings *config.Settings) error {
	// A client that only has addresses is a gateway's, but still shows that not everyone is welcome.
	needsTokens := c.needsTokens || len(settings.Clients) > 0
	entries := withTokens(settings.Clients)
	if !needsTokens {
		entries = map[string]config.Client{anyone: {Profile: settings.Profile}}
	}
	plans, notices, err := planClients(settings, entries, c.ownPorts)
	if err != nil {
		return err
	}
	before, after := *c.current.Load(), clientSet{}
	for name, plan := range plans {
		if known := before[name]; known != nil && known.identity == plan.identity {
			after[name] = known
			continue
		}
		started, err := c.start(name, plan)
		if err != nil {
			after.closeAllBut(before)
			return aboutClient(name, err)
		}
		after[name] = started
	}
	for name, kept := range after {
		kept.egress.Apply(plans[name].rules)
	}
	c.current.Store(&after)
	before.closeAllBut(after)
	for _, notice := range notices {
		if !slices.Contains(c.notices, notice) {
			c.notify(notice)
		}
	}
	c.settings, c.notices, c.needsTokens = settings, notices, needsTokens
	return nil
}

func withTokens(all map[string]config.Client) map[string]config.Client {
	entries := maps.Clone(all)
	maps.DeleteFunc(entries, func(_ string, entry config.Client) bool { return entry.TokenFile == "" })
	return entries
}

func (c *clients) start(name string, plan plan) (_ *client, err error) {
	options := egress.Options{
		Rules: plan.rules, Upstream: plan.upstream,
		IsServePort: func(port uint16) bool { return slices.Contains(c.ownPorts, port) },
	}
	notify := c.notify
	if name != anyone {
		options.MaxConnections = connectionShare()
		notify = func(line string) { c.notify(fmt.Sprintf("client %q: %s", name, line)) }
	}
	shown := cmp.Or(name, "anonymous")
	recorder, page := c.newRecorder(shown, notify)
	started := &client{identity: plan.identity, recorder: recorder, wrongToken: rate.Sometimes{Interval: time.Minute}}
	if options.Questions, err = egress.Questions(describe(shown), plan.approvals, c.scope.Request.Trust, page); err == nil {
		options.Sink, options.Questions.Save = recorder, c.save
		started.egress, err = egress.New(context.Background(), options)
	}
	if err != nil {
		recorder.Close()
		return nil, err
	}
	return started, nil
}

func (c *clients) newRecorder(name string, notify func(string)) (*events.Recorder, approvals.Approver) {
	link := c.server.Join(describe(name))
	return events.NewRecorder(events.Options{Run: name, StateDir: c.scope.Dirs.State, Serve: link, Notify: notify}), link
}

func describe(name string) approvals.Sandbox { return approvals.Sandbox{ID: name, Name: name} }

func (c *clients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.current.Swap(&clientSet{}).closeAllBut(nil)
}

func (r clientSet) closeAllBut(kept clientSet) {
	var closing sync.WaitGroup
	for name, each := range r {
		if kept[name] != each {
			// Tunnels first: the rest may wait for an approver or the disk.
			_ = each.egress.Proxy.Close() // it returns nil
			closing.Go(func() {
				each.egress.Close()
				each.recorder.Close()
			})
		}
	}
	closing.Wait()
}
