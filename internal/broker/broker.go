// Package broker keeps secrets outside a sandbox, and judges its requests and
// pushes on the wire. It sees only the hosts that the settings name.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// Options is what a [Broker] works from.
type Options struct {
	Settings *config.Settings
	Project  string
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
	// Transport carries a GitHub App's own calls, and must verify TLS.
	Transport http.RoundTripper
}

// A Broker is one run's [proxy.Interceptor].
type Broker struct {
	options     Options
	hosts       []policy.Rule
	authority   *authority.Authority
	bundle      []byte
	credentials []*credential
	requests    atomic.Pointer[rules.Requests]
	actions     *actionPolicy // nil while actions are not in force
	open        sync.Map      // its keys are the exchanges in progress
}

var _ proxy.Interceptor = (*Broker)(nil)

// Needed reports whether the settings intercept anything.
func Needed(settings *config.Settings) bool {
	return len(settings.Credentials) > 0 || len(settings.Network.Requests) > 0 || settings.Actions != nil
}

// New reads every secret and makes the run's certificate authority. The caller must call Close.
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
	if err := b.makeAuthority(); err != nil {
		return nil, fmt.Errorf("cannot make the run's certificate authority: %w", err)
	}
	for _, entry := range options.Settings.Credentials {
		loaded, err := b.load(ctx, entry)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", describe(entry), err), b.close(ctx))
		}
		b.credentials = append(b.credentials, loaded)
	}
	return b, nil
}

func (b *Broker) makeAuthority() (err error) {
	for _, entry := range b.options.Settings.Credentials {
		b.hosts = append(b.hosts, entry.Hosts...)
	}
	for _, rule := range b.options.Settings.Network.Requests {
		b.hosts = append(b.hosts, rule.Host)
		if host, _ := config.SplitRule(rule.Host); host == "*" {
			b.options.Notify(`a rule in network.requests has the host "*", so every host is intercepted`)
		}
	}
	if b.actions != nil {
		b.hosts = append(b.hosts, b.actions.forges...)
	}
	if b.authority, err = authority.New(b.hosts); err != nil {
		return err
	}
	roots, found := authority.SystemRoots(b.getenv)
	if !found {
		b.options.Notify("found no bundle of root certificates, so clients may trust only the intercepted hosts; set SSL_CERT_FILE to one")
	}
	b.bundle = slices.Concat(roots, b.authority.PEM())
	return nil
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

// Close revokes the tokens of GitHub Apps. It waits a few seconds at most for each App.
func (b *Broker) Close() error { return b.close(context.Background()) }

func (b *Broker) close(ctx context.Context) error {
	var failures []error
	for _, c := range b.credentials {
		if c.app == nil {
			continue
		}
		if err := c.app.Close(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", describe(c.Credential), err))
		}
	}
	return errors.Join(failures...)
}

func matchesAny(hosts []policy.Rule, target policy.Target) bool {
	return slices.ContainsFunc(hosts, func(rule policy.Rule) bool { return rule.Matches(target) })
}
