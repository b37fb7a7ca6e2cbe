// Package broker keeps secrets outside a sandbox, and judges its requests and
// pushes on the wire. It sees only the hosts that the settings name.
package broker

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/login"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// Options is what a [Broker] works from.
type Options struct {
	Settings *config.Settings
	// Shared is for clients that egressbox did not start. The authority is then the one
	// that the settings name, and a placeholder is "egressbox_" and its variable's name.
	// Open brokers with the same Settings pointer read the authority and the secrets once
	// between them, so give all of a profile's clients one pointer. There is no Bundle.
	Shared  bool
	Project string
	// Trust knows what this sandbox or an earlier one could write. No source is taken
	// from there, and the remotes of a project inside such a folder are doubted.
	Trust hosttrust.Record
	// Remotes are the URLs of the project's git remotes, as its config spells them.
	Remotes []string
	// DoubtRemotes says that an earlier sandbox could have written that config.
	DoubtRemotes bool
	// Environ is the host's environment, as NAME=VALUE.
	Environ []string
	// Confirm asks about one action. If it is nil, nobody can be asked.
	Confirm func(context.Context, approvals.Question) policy.Verdict
	// Report gets each refusal, with every field but Run, before the client does.
	Report func(policy.Event, policy.Origin)
	// Notify gets a line that the user should see.
	Notify func(string)
	// Logins are the agents'. The caller closes them.
	Logins []*login.Keeper
	// Transport carries a GitHub App's and a login's own calls, and must verify TLS.
	Transport http.RoundTripper
}

// A Broker is one run's [proxy.Interceptor].
type Broker struct {
	*keyring
	options  Options
	closed   atomic.Bool
	hosts    []policy.Rule
	bundle   []byte
	requests atomic.Pointer[rules.Requests]
	actions  *actionPolicy // nil while actions are not in force
	open     sync.Map      // its keys are the exchanges in progress
}

var _ proxy.Interceptor = (*Broker)(nil)

// Needed reports whether the settings intercept anything.
func Needed(settings *config.Settings) bool {
	return len(settings.Credentials) > 0 || len(settings.Network.Requests) > 0 || settings.Actions != nil
}

// New reads every secret and makes or loads the certificate authority. The caller must call Close.
func New(ctx context.Context, options Options) (*Broker, error) {
	if options.Confirm == nil {
		options.Confirm = func(context.Context, approvals.Question) policy.Verdict { return policy.Block(policy.ReasonNotListed) }
	}
	b := &Broker{options: options}
	b.requests.Store(new(rules.CompileRequests(options.Settings.Network.Requests)))
	var err error
	if b.actions, err = newActionPolicy(options); err != nil {
		return nil, err
	}
	b.hosts = interceptedHosts(options.Settings, b.actions)
	for _, keeper := range options.Logins {
		b.hosts = append(b.hosts, keeper.Hosts()...)
	}
	for _, rule := range options.Settings.Network.Requests {
		if host, _ := config.SplitRule(rule.Host); host == "*" {
			options.Notify(`a rule in network.requests has the host "*", so every host is intercepted`)
		}
	}
	if err := b.openKeyring(ctx); err != nil {
		return nil, err
	}
	return b, nil
}

// Hosts returns those that a broker with no git remotes would intercept.
func Hosts(settings *config.Settings) ([]policy.Rule, error) {
	actions, err := newActionPolicy(Options{Settings: settings})
	return interceptedHosts(settings, actions), err
}

func interceptedHosts(settings *config.Settings, actions *actionPolicy) (hosts []policy.Rule) {
	for _, entry := range settings.Credentials {
		hosts = append(hosts, entry.Hosts...)
	}
	for _, rule := range settings.Network.Requests {
		hosts = append(hosts, rule.Host)
	}
	if actions != nil {
		hosts = append(hosts, actions.forges...)
	}
	return hosts
}

// Handling implements [proxy.Interceptor].
func (b *Broker) Handling(target policy.Target) (proxy.Handling, string) {
	const useHTTPS = "egressbox judges pushes to this host, and can read only HTTPS; use an https:// remote"
	switch {
	case b.actions != nil && b.actions.isOpaqueTunnel(target):
		return proxy.Refuse, useHTTPS
	case b.actions != nil && matchesAny(b.actions.forges, target):
		return proxy.Intercept, useHTTPS
	case matchesAny(b.hosts, target):
		return proxy.Intercept, "credentials or network.requests name this host, so it takes only HTTP and HTTPS; add a port to that entry to free the others"
	default:
		return proxy.Tunnel, ""
	}
}

// Certificate implements [proxy.Interceptor].
func (b *Broker) Certificate(host policy.Host) (*tls.Certificate, error) {
	return b.authority.Certificate(host)
}

// Bundle returns the system's roots and the run's authority, as PEM. It holds no secret.
func (b *Broker) Bundle() []byte { return b.bundle }

func matchesAny(hosts []policy.Rule, target policy.Target) bool {
	return slices.ContainsFunc(hosts, func(rule policy.Rule) bool { return rule.Matches(target) })
}
