package github

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// renewBefore leaves a token time to outlast the request that takes it.
	renewBefore     = 10 * time.Minute
	maxRepositories = 500
	revokeTimeout   = 5 * time.Second
)

// AppOptions name an installation, and the repositories that a run may use it for.
type AppOptions struct {
	AppID          string
	InstallationID int64
	PrivateKey     []byte
	// Repositories are OWNER/NAME in lower case. Those of other owners are left out.
	Repositories []string
	Transport    http.RoundTripper
}

// An App hands out installation tokens, each no wider than one request needs.
type App struct {
	id, path     string
	login        string
	key          *rsa.PrivateKey
	transport    http.RoundTripper
	repositories []string
	installed    permissions

	// mu is held while a token is made, so that Close misses none.
	mu      sync.Mutex
	current map[string]token // by scope; nil once closed
	issued  []token
}

type token struct {
	Value        string      `json:"token"`
	ExpiresAt    time.Time   `json:"expires_at"`
	Permissions  permissions `json:"permissions"`
	Repositories []struct {
		FullName string `json:"full_name"`
	} `json:"repositories"`
}

// NewApp looks the installation up and gets a token for reading, so that a wrong setting shows at once.
func NewApp(ctx context.Context, options AppOptions) (*App, error) {
	key, err := ParseKey(options.PrivateKey)
	if err != nil {
		return nil, err
	}
	if options.Transport == nil {
		return nil, errors.New("there is no way to reach GitHub")
	}
	app := &App{
		id: options.AppID, path: fmt.Sprintf("/app/installations/%d", options.InstallationID),
		key: key, transport: options.Transport, current: map[string]token{},
	}
	var installation struct {
		Slug        string `json:"app_slug"`
		Account     struct{ Login string }
		Permissions permissions
	}
	if err := app.callAsApp(ctx, http.MethodGet, app.path, nil, &installation); err != nil {
		return nil, err
	}
	app.installed, app.login = installation.Permissions, installation.Slug+"[bot]"
	// GitHub takes bare names, so another owner's would stand for this owner's.
	owner := strings.ToLower(installation.Account.Login)
	for _, repository := range options.Repositories {
		if strings.HasPrefix(repository, owner+"/") {
			app.repositories = append(app.repositories, repository)
		}
	}
	if len(app.repositories) == 0 || len(app.repositories) > maxRepositories {
		return nil, fmt.Errorf("the App is installed for %q, which owns %d of the project's remotes and actions.repositories; it must own 1 to %d",
			owner, len(app.repositories), maxRepositories)
	}
	if _, err := app.Token(ctx, nil); err != nil {
		return nil, errors.Join(err, app.Close(ctx))
	}
	return app, nil
}

// Login returns the name under which the App acts.
func (a *App) Login() string { return a.login }

// Token returns a token that can read, and make the approved writes.
func (a *App) Token(ctx context.Context, approved []Write) (string, error) {
	wanted := a.scopeFor(approved)
	name := fmt.Sprint(wanted)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == nil {
		return "", errors.New("the run has ended")
	}
	if held := a.current[name]; time.Until(held.ExpiresAt) > renewBefore {
		return held.Value, nil
	}
	// A client that hangs up must not leave a token made but unrecorded.
	var fresh token
	if err := a.callAsApp(context.WithoutCancel(ctx), http.MethodPost, a.path+"/access_tokens", wanted.request(), &fresh); err != nil {
		return "", err
	}
	if err := wanted.check(fresh); err != nil {
		return "", errors.Join(err, a.revoke(ctx, fresh))
	}
	a.issued = append(slices.DeleteFunc(a.issued, token.hasExpired), fresh)
	a.current[name] = fresh
	return fresh.Value, nil
}

func (t token) hasExpired() bool { return time.Now().After(t.ExpiresAt) }

// Close revokes every token that is still good, even if ctx has ended.
func (a *App) Close(ctx context.Context) error {
	a.mu.Lock()
	live := slices.DeleteFunc(a.issued, token.hasExpired)
	a.issued, a.current = nil, nil
	a.mu.Unlock()
	failures := make([]error, len(live))
	var calls sync.WaitGroup
	for i, held := range live {
		calls.Go(func() { failures[i] = a.revoke(ctx, held) })
	}
	calls.Wait()
	return errors.Join(failures...)
}

func (a *App) revoke(ctx context.Context, held token) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
	defer cancel()
	if err := a.call(ctx, held.Value, http.MethodDelete, "/installation/token", nil, nil); err != nil {
		return fmt.Errorf("a token was not revoked, and expires within the hour: %w", err)
	}
	return nil
}

// ParseKey reads an App's private key.
func ParseKey(pem []byte) (*rsa.PrivateKey, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM(pem)
	if err != nil {
		return nil, errors.New("privateKeyFile does not hold an RSA key in PEM form; download one from the App's settings")
	}
	return key, nil
}
