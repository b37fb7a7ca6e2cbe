package sharedproxy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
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

// A member is a client with the tokens that it has now. It outlives them, and so do its tunnels.
type member struct {
	*client
	tokens []digest
}

// A clientSet holds the clients by name. It is replaced, never changed.
type clientSet map[string]member

// clients keeps the clientSet in step with the settings.
type clients struct {
	scope    *workspace.Scope
	server   *api.Server
	ownPorts []uint16
	notify   func(string)
	lines    *events.Lines
	current  atomic.Pointer[clientSet]

	mu sync.Mutex // held across a reload
	// settings are in force, and wanted are the last that could be read.
	settings, wanted *config.Settings
	unreadable       error    // why the file's present content is not in wanted
	secrets          stamps   // replaced by each reload, and not changed after it
	notices          []string // given already
	// needsTokens stays true once there has been a client, so no edit can open the proxy to all.
	needsTokens bool
	closed      bool
}

func newClients(options Options, ownPorts []uint16) (*clients, error) {
	c := &clients{
		scope: options.Scope, server: options.API, ownPorts: ownPorts, notify: options.Notify, lines: options.Lines,
		wanted: options.Scope.Settings, notices: options.Scope.Settings.Notices, secrets: stamps{},
	}
	c.current.Store(&clientSet{})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c, c.apply(c.wanted)
}

// choose is as in [proxy.NewGate].
func (c *clients) choose(user, password string) *proxy.Proxy {
	all := *c.current.Load()
	if open, ok := all[anyone]; ok {
		return open.egress.Proxy
	}
	// Digests have one length, so the time taken tells nothing of a token's.
	given, named := sha256.Sum256([]byte(password)), all[user]
	for _, token := range named.tokens {
		if subtle.ConstantTimeCompare(given[:], token[:]) == 1 {
			return named.egress.Proxy
		}
	}
	return nil
}

// describeWrongToken never repeats a name that is no client's, which may be a token in the wrong place.
func (c *clients) describeWrongToken(user string, from policy.Origin) (detail string) {
	named, known := (*c.current.Load())[user]
	if !known {
		return "for an unknown client"
	}
	named.wrongToken.Do(func() {
		c.notify(fmt.Sprintf("refused a wrong token for client %q, from %s", user, from.Client.Addr()))
	})
	return "for client " + strconv.QuoteToASCII(user)
}

func (c *clients) summary() string {
	switch all := *c.current.Load(); {
	case all[anyone].client != nil:
		return "every program on this machine, with no token"
	case len(all) == 1:
		return "1 client"
	default:
		return fmt.Sprintf("%d clients", len(all))
	}
}

// saver returns how a client's answers are saved. Its profile stands for its project.
func (c *clients) saver(profile string) func(policy.Rule, bool) error {
	return func(rule policy.Rule, forProject bool) (err error) {
		if forProject {
			err = c.scope.SaveToProfile(rule, profile)
		} else {
			err = c.scope.SaveRule(rule, false)
		}
		if err != nil {
			return err
		}
		return c.reload(editedSettings)
	}
}

func (c *clients) saveDeny(rule policy.Rule) error {
	if err := c.scope.SaveDenyRule(rule); err != nil {
		return err
	}
	return c.reload(editedSettings)
}

func (c *clients) start(name string, plan plan) (_ *client, err error) {
	options := egress.Options{
		Rules: plan.rules, Upstream: plan.upstream, ForOthers: true,
		IsServePort: func(port uint16) bool { return slices.Contains(c.ownPorts, port) },
	}
	if broker.Needed(plan.settings) {
		options.Broker = &broker.Options{Settings: plan.settings, Shared: true, Trust: c.scope.Trust(), Environ: c.scope.Request.Env}
	}
	notify := c.notify
	if name != anyone {
		options.MaxConnections = egress.ConnectionShare()
		notify = func(line string) { c.notify(fmt.Sprintf("client %q: %s", name, line)) }
	}
	shown := cmp.Or(name, "anonymous")
	recorder, page := c.newRecorder(shown, notify)
	started := &client{identity: plan.identity, recorder: recorder, wrongToken: rate.Sometimes{Interval: time.Minute}}
	if options.Questions, err = egress.Questions(describe(shown), plan.settings.Approvals, c.scope.Request.Trust, page); err == nil {
		options.Sink, options.Questions.Save, options.Questions.SaveDeny = recorder, c.saver(plan.identity.profile), c.saveDeny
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
	return events.NewRecorder(events.Options{Run: name, StateDir: c.scope.Dirs.State, Serve: link, Notify: notify, Peers: true, Lines: c.lines}), link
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
		if kept[name].client != each.client {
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
