package daemon

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/run"
	"github.com/egressbox/egressbox/proxy"
)

// anyone is the name of the one client of a proxy that asks for no token. No
// entry of "clients" can have it.
const anyone = ""

// A client is a way out of its own: it shares no answer, cache or connection with another.
type client struct {
	terms      terms
	egress     *egress.Egress
	proxy      *proxy.Proxy
	wrongToken rate.Sometimes
}

// A roster holds the clients by name. It is replaced, never changed.
type roster map[string]*client

// clients keeps the roster in step with the settings.
type clients struct {
	place    run.Place
	ownPorts []uint16
	notify   func(string)
	current  atomic.Pointer[roster]

	mu       sync.Mutex // held across a reload
	settings *config.Settings
	notices  []string // given already
	// guarded stays true once there has been a client, so no edit can open the proxy to all.
	guarded bool
	closed  bool
}

func newClients(scope *run.Scope, ownPorts []uint16, notify func(string)) (*clients, error) {
	c := &clients{place: scope.Place, ownPorts: ownPorts, notify: notify, notices: scope.Settings.Notices}
	c.current.Store(&roster{})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c, c.apply(scope.Settings)
}

// choose is as in [proxy.NewGate].
func (c *clients) choose(user, password string) *proxy.Proxy {
	all := *c.current.Load()
	if open := all[anyone]; open != nil {
		return open.proxy
	}
	// Digests have one length, so the time taken tells nothing of a token's.
	given := sha256.Sum256([]byte(password))
	named := all[user]
	if named == nil {
		return nil
	}
	if subtle.ConstantTimeCompare(given[:], named.terms.token[:]) != 1 {
		named.wrongToken.Do(func() { go c.notify(fmt.Sprintf("refused a wrong token for client %q", user)) })
		return nil
	}
	return named.proxy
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
	file, err := c.place.Request.UserFile()
	if err != nil {
		return err
	}
	if c.sandboxCouldWrite(file) {
		return fmt.Errorf("%s lies in a folder that a sandbox could write; check it, and send SIGHUP to load it", file)
	}
	return c.reload()
}

func (c *clients) sandboxCouldWrite(path string) bool {
	wasWritable := c.place.Request.WasWritable
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && wasWritable(resolved) {
			return true
		}
	}
	return false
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
	guarded := c.guarded || len(settings.Clients) > 0
	entries := settings.Clients
	if !guarded {
		entries = map[string]config.Client{anyone: {Profile: settings.Profile}}
	}
	plans, notices, err := planClients(settings, entries, c.ownPorts)
	if err != nil {
		return err
	}
	before, after := *c.current.Load(), roster{}
	for name, plan := range plans {
		if known := before[name]; known != nil && known.terms == plan.terms {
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
		kept.egress.Apply(plans[name].settings.Network.Policy)
	}
	c.current.Store(&after)
	before.closeAllBut(after)
	for _, notice := range notices {
		if !slices.Contains(c.notices, notice) {
			c.notify(notice)
		}
	}
	c.settings, c.notices, c.guarded = settings, notices, guarded
	return nil
}

func (c *clients) start(name string, plan plan) (*client, error) {
	options := egress.Options{
		Settings: plan.settings, Dirs: c.place.Dirs, Sandbox: describe("anonymous"), OwnPorts: c.ownPorts,
		Writable: c.sandboxCouldWrite, Reload: c.follow, Notify: c.notify,
	}
	if name != anyone {
		options.Sandbox, options.MaxConnections = describe(name), connectionShare()
		options.Notify = func(line string) { c.notify(fmt.Sprintf("client %q: %s", name, line)) }
	}
	way, err := egress.New(options)
	if err != nil {
		return nil, err
	}
	return &client{terms: plan.terms, egress: way, proxy: way.Proxy(nil), wrongToken: rate.Sometimes{Interval: time.Minute}}, nil
}

func describe(name string) approvals.Sandbox { return approvals.Sandbox{ID: name, Name: name} }

func (c *clients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.current.Swap(&roster{}).closeAllBut(nil)
}

func (r roster) closeAllBut(kept roster) {
	var closing sync.WaitGroup
	for name, each := range r {
		if kept[name] != each {
			// Tunnels first: the rest may wait for an approver or the disk.
			_ = each.proxy.Close() // it returns nil
			closing.Go(each.egress.Close)
		}
	}
	closing.Wait()
}
