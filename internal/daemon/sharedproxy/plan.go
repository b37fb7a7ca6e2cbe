package sharedproxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxClients = 1000

	upstreamLookupTimeout = 5 * time.Second
)

type digest = [sha256.Size]byte

// A plan is what the settings say of one client. All but its tokens is its profile's.
type plan struct {
	identity identity
	tokens   []digest
	settings *config.Settings
	rules    *policy.Rules
	upstream egress.Upstream
	notices  []string
}

// An identity is what cannot change under open connections. A client whose identity
// changes starts afresh, without its tunnels and its approvals.
type identity struct {
	webhookSecret, broker        digest
	profile, upstream, approvals string
}

// A planner checks every entry, and starts nothing.
type planner struct {
	settings *config.Settings
	ownPorts []uint16
	// secrets gets each file that is read.
	secrets stamps
}

func (p planner) planClients(entries map[string]config.Client) (map[string]plan, error) {
	if len(entries) > maxClients {
		return nil, fmt.Errorf("there are %d clients, and the limit is %d; let workloads with one profile share an entry", len(entries), maxClients)
	}
	plans, profiles, owners := map[string]plan{}, map[string]plan{}, map[digest]string{}
	for _, entry := range entries {
		p.secrets.note(entry.TokenFile)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		planned, known := profiles[entry.Profile]
		var err error
		if !known {
			if planned, err = p.planProfile(entry.Profile, name == anyone); err != nil {
				return nil, aboutClient(name, err)
			}
			profiles[entry.Profile] = planned
		}
		var tokens []string
		if name != anyone {
			if tokens, err = readTokens(entry.TokenFile); err != nil {
				return nil, aboutClient(name, err)
			}
		}
		for _, token := range tokens {
			sum := sha256.Sum256([]byte(token))
			if other, taken := owners[sum]; taken && other != name {
				return nil, fmt.Errorf("clients %q and %q have the same token, so each could pass for the other; give each its own", other, name)
			}
			owners[sum], planned.tokens = name, append(planned.tokens, sum)
		}
		plans[name] = planned
	}
	return plans, nil
}

func (p planner) planProfile(profile string, isForAnyone bool) (plan, error) {
	settings, err := p.settings.ForProfile(profile)
	if err != nil {
		return plan{}, err
	}
	upstream, err := egress.FindUpstream(settings.Network)
	if err := errors.Join(err, checkUpstream(upstream, p.ownPorts)); err != nil {
		return plan{}, err
	}
	notices := slices.Concat(settings.Notices, withholdCredentials(settings, isForAnyone))
	asking := settings.Approvals
	p.secrets.note(asking.WebhookSecretFile)
	secret, _ := egress.ReadWebhookSecret(asking.WebhookSecretFile) // egress.Questions reports a fault, if the file is needed
	planned := plan{settings: settings, rules: policy.Compile(settings.Network.Policy), upstream: upstream, notices: notices, identity: identity{
		profile:       profile,
		webhookSecret: sha256.Sum256(secret),
		upstream:      fmt.Sprintf("%v %t", settings.Network.Upstream, settings.Network.UpstreamFromHost),
		approvals:     fmt.Sprintf("%s %s %v %q", asking.Policy, asking.Timeout, asking.WebhookURL, asking.ReviewerCommand),
	}}
	if broker.Needed(settings) {
		for _, path := range broker.Files(settings) {
			p.secrets.note(path)
		}
		planned.identity.broker = broker.Fingerprint(settings)
	}
	return planned, nil
}

// withholdCredentials takes out those that the clients cannot or must not use. That
// is no error, since the file may be meant for runs too, and a client gains nothing by it.
func withholdCredentials(settings *config.Settings, isForAnyone bool) (notices []string) {
	why := `the settings name no "authority"`
	if isForAnyone {
		why = "the proxy asks for no token"
	} else if settings.Authority != nil {
		return nil
	}
	for _, credential := range settings.Credentials {
		notices = append(notices, fmt.Sprintf("the shared proxy's clients do not get the credential %s (%s), because %s", credential.Env, credential.Source, why))
	}
	settings.Credentials = nil
	return notices
}

// checkUpstream refuses an upstream that is serve itself, as when the shell that
// starts it already has the proxy variables. Each request would go round for ever.
func checkUpstream(upstream egress.Upstream, ownPorts []uint16) error {
	if upstream == nil {
		return nil
	}
	for _, sample := range []string{"sample.invalid:80", "sample.invalid:443"} {
		target, err := policy.ParseTarget(sample, 0)
		if err != nil {
			return err
		}
		via := upstream(target)
		if via == nil {
			continue
		}
		port, _ := strconv.ParseUint(via.Port(), 10, 16)
		if port == 0 {
			port = map[string]uint64{"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}[via.Scheme]
		}
		if slices.Contains(ownPorts, uint16(port)) && isThisMachine(via.Hostname()) {
			return fmt.Errorf(`the upstream proxy %s is serve itself; unset the proxy variables, or set network.upstreamProxy to another URL or to ""`, via.Host)
		}
	}
	return nil
}

func isThisMachine(host string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), upstreamLookupTimeout)
	defer cancel()
	// An upstream that cannot be found now is reported when a request needs it.
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	own, _ := hostdial.OwnAddresses()
	return slices.ContainsFunc(found, func(addr netip.Addr) bool {
		addr = addr.Unmap().WithZone("")
		return addr.IsLoopback() || addr.IsUnspecified() || own[addr]
	})
}

func aboutClient(name string, err error) error {
	if name == anyone {
		return err
	}
	return fmt.Errorf("client %q: %w", name, err)
}
