package sharedproxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxClients = 1000
	// maxClientConnections is a quarter of what the port takes.
	maxClientConnections = 4096
	// descriptorsPerConnection keeps it to a quarter where open files are few.
	descriptorsPerConnection = 12

	upstreamLookupTimeout = 5 * time.Second
)

func connectionShare() int {
	return int(max(1, min(fsutil.OpenFileLimit()/descriptorsPerConnection, maxClientConnections)))
}

// A plan is what the settings say of one client.
type plan struct {
	identity  identity
	rules     *policy.Rules
	approvals config.Approvals
	upstream  egress.Upstream
	notices   []string
}

// An identity is what cannot change under open connections. A client whose identity
// changes starts afresh, without its tunnels and its approvals.
type identity struct {
	token, webhookSecret         [sha256.Size]byte
	profile, upstream, approvals string
}

// planClients checks every entry, and starts nothing.
func planClients(settings *config.Settings, entries map[string]config.Client, ownPorts []uint16) (map[string]plan, []string, error) {
	if len(entries) > maxClients {
		return nil, nil, fmt.Errorf("there are %d clients, and the limit is %d; let workloads with one profile share an entry", len(entries), maxClients)
	}
	plans, profiles, owners := map[string]plan{}, map[string]plan{}, map[[sha256.Size]byte]string{}
	notices := slices.Clone(settings.Notices)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		planned, known := profiles[entry.Profile]
		if !known {
			var err error
			if planned, err = planProfile(settings, entry.Profile, ownPorts); err != nil {
				return nil, nil, aboutClient(name, err)
			}
			profiles[entry.Profile] = planned
			notices = append(notices, planned.notices...)
		}
		if name != anyone {
			token, err := readToken(entry.TokenFile)
			if err != nil {
				return nil, nil, aboutClient(name, err)
			}
			planned.identity.token = sha256.Sum256([]byte(token))
			if other, taken := owners[planned.identity.token]; taken {
				return nil, nil, fmt.Errorf("clients %q and %q have the same token, so each could pass for the other; give each its own", other, name)
			}
			owners[planned.identity.token] = name
		}
		plans[name] = planned
	}
	slices.Sort(notices)
	return plans, slices.Compact(notices), nil
}

func planProfile(all *config.Settings, profile string, ownPorts []uint16) (plan, error) {
	settings, err := all.ForProfile(profile)
	if err != nil {
		return plan{}, err
	}
	upstream, err := egress.FindUpstream(settings.Network)
	if err := errors.Join(checkHonoured(settings), err, checkUpstream(upstream, ownPorts)); err != nil {
		return plan{}, err
	}
	asking := settings.Approvals
	secret, _ := egress.ReadWebhookSecret(asking.WebhookSecretFile) // egress.Questions reports a fault, if the file is needed
	return plan{rules: policy.Compile(settings.Network.Policy), approvals: asking, upstream: upstream, notices: noticesOf(settings), identity: identity{
		profile:       profile,
		webhookSecret: sha256.Sum256(secret),
		upstream:      fmt.Sprintf("%v %t", settings.Network.Upstream, settings.Network.UpstreamFromHost),
		approvals:     fmt.Sprintf("%s %s %v %q", asking.Policy, asking.Timeout, asking.WebhookURL, asking.ReviewerCommand),
	}}, nil
}

// checkHonoured refuses restrictions that only interception could enforce.
func checkHonoured(settings *config.Settings) error {
	key := fmt.Sprintf(`"actions" (%s)`, settings.SourceOf("actions"))
	if len(settings.Network.Requests) > 0 {
		key = fmt.Sprintf(`"network.requests" (%s)`, settings.Network.Requests[0].Source)
	} else if settings.Actions == nil {
		return nil
	}
	return fmt.Errorf("the shared proxy does not read inside TLS, so it cannot enforce %s; move that to a profile that no client has, or give serve a file of its own with --config", key)
}

// noticesOf adds what a client goes without, though it gains nothing by that.
func noticesOf(settings *config.Settings) []string {
	notices := slices.Clone(settings.Notices)
	for _, credential := range settings.Credentials {
		notices = append(notices, fmt.Sprintf("the shared proxy's clients do not get the credential %s (%s), and what they send to its hosts is not read", credential.Env, credential.Source))
	}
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
	found, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(found, func(ip net.IP) bool {
		return ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(own, func(each net.Addr) bool {
			network, ok := each.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}

func aboutClient(name string, err error) error {
	if name == anyone {
		return err
	}
	return fmt.Errorf("client %q: %w", name, err)
}
