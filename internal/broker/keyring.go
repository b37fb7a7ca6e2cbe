package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
)

const authorityAdvice = "make one with `egressbox config authority FOLDER`, and have the clients trust its certificate"

// A keyring is the part of a broker that is read from outside: its authority and its secrets.
type keyring struct {
	authority   *authority.Authority
	credentials []*credential
	users       int // guarded by sharedKeyrings
}

// sharedKeyrings spares each of a profile's clients its own run of a secret's command, and its own certificates.
var sharedKeyrings = struct {
	sync.Mutex
	of map[*config.Settings]*keyring
}{of: map[*config.Settings]*keyring{}}

func (b *Broker) openKeyring(ctx context.Context) (err error) {
	if !b.options.Shared {
		b.keyring, err = b.readKeyring(ctx, b.makeAuthority)
		return err
	}
	sharedKeyrings.Lock()
	defer sharedKeyrings.Unlock()
	if b.keyring = sharedKeyrings.of[b.options.Settings]; b.keyring == nil {
		if b.keyring, err = b.readKeyring(ctx, b.loadAuthority); err != nil {
			return err
		}
		sharedKeyrings.of[b.options.Settings] = b.keyring
	}
	b.users++
	return nil
}

func (b *Broker) readKeyring(ctx context.Context, findAuthority func() (*authority.Authority, error)) (*keyring, error) {
	found, err := findAuthority()
	if err != nil {
		return nil, err
	}
	s := &keyring{authority: found}
	for _, entry := range b.options.Settings.Credentials {
		loaded, err := b.load(ctx, entry)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", describe(entry), err), s.revoke(ctx))
		}
		s.credentials = append(s.credentials, loaded)
	}
	return s, nil
}

func (b *Broker) makeAuthority() (*authority.Authority, error) {
	made, err := authority.New(b.hosts)
	if err != nil {
		return nil, fmt.Errorf("cannot make the run's certificate authority: %w", err)
	}
	roots, found := authority.SystemRoots(b.getenv)
	if !found {
		b.options.Notify("found no bundle of root certificates, so clients may trust only the intercepted hosts; set SSL_CERT_FILE to one")
	}
	b.bundle = slices.Concat(roots, made.PEM())
	return made, nil
}

func (b *Broker) loadAuthority() (*authority.Authority, error) {
	settings := b.options.Settings
	if settings.Authority == nil {
		return nil, fmt.Errorf(`cannot %s without reading inside TLS, and the settings name no "authority"; %s`, whyNeeded(settings), authorityAdvice)
	}
	certificate, certificateErr := secret.ReadFile(settings.Authority.CertificateFile, b.options.Trust)
	key, keyErr := secret.ReadFile(settings.Authority.KeyFile, b.options.Trust)
	var loaded *authority.Authority
	err := cmp.Or(certificateErr, keyErr)
	if err == nil {
		loaded, err = authority.Load(certificate, key, b.hosts)
	}
	if err != nil {
		return nil, fmt.Errorf("authority (%s): %w; %s", settings.SourceOf("authority"), err, authorityAdvice)
	}
	return loaded, nil
}

func whyNeeded(settings *config.Settings) string {
	switch {
	case len(settings.Network.Requests) > 0:
		return fmt.Sprintf(`enforce "network.requests" (%s)`, settings.Network.Requests[0].Source)
	case settings.Actions == nil && len(settings.Credentials) > 0:
		return "use the " + describe(settings.Credentials[0])
	default:
		return fmt.Sprintf(`enforce "actions" (%s)`, settings.SourceOf("actions"))
	}
}

// Close revokes the tokens of GitHub Apps that no other broker uses. It waits a few seconds at most for each App.
func (b *Broker) Close() error {
	if b.closed.Swap(true) || b.options.Shared && !b.leaveKeyring() {
		return nil
	}
	return b.revoke(context.Background())
}

func (b *Broker) leaveKeyring() (wasLast bool) {
	sharedKeyrings.Lock()
	defer sharedKeyrings.Unlock()
	if b.users--; b.users == 0 {
		delete(sharedKeyrings.of, b.options.Settings)
	}
	return b.users == 0
}

func (s *keyring) revoke(ctx context.Context) error {
	var failures []error
	for _, c := range s.credentials {
		if c.app == nil {
			continue
		}
		if err := c.app.Close(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", describe(c.Credential), err))
		}
	}
	return errors.Join(failures...)
}
