package forgetest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var appKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// AppKey returns the App's private key as GitHub hands it out. It is made once for each process.
func AppKey() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())})
}

// A Grant is an installation token.
type Grant struct {
	Token string
	// Repositories are bare names. None means all, as at GitHub.
	Repositories []string
	Permissions  map[string]string
	ExpiresAt    time.Time
	Revoked      bool
}

// Grants returns the installation tokens, in the order in which they were made.
func (f *Forge) Grants() []Grant {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.grants)
}

func installed() map[string]string {
	return map[string]string{
		"metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write", "actions": "write", "administration": "write",
		"workflows": "write", "checks": "write", "statuses": "write", "deployments": "write", "secrets": "write",
	}
}

// may reports whether a token has every permission in needs, such as "contents:write metadata:read".
// The empty repository stands for any.
func (f *Forge) may(token, repository, needs string) bool {
	return token == Token || slices.ContainsFunc(f.Grants(), func(grant Grant) bool {
		for need := range strings.FieldsSeq(needs) {
			name, level, _ := strings.Cut(need, ":")
			if held := grant.Permissions[name]; held != "write" && held != level {
				return false
			}
		}
		return grant.Token == token && !grant.Revoked && time.Now().Before(grant.ExpiresAt) &&
			(repository == "" || len(grant.Repositories) == 0 ||
				slices.ContainsFunc(grant.Repositories, func(name string) bool { return Owner+"/"+name == repository }))
	})
}

func (f *Forge) serveApp(w http.ResponseWriter, r *http.Request, signed string) {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(signed, &claims, func(*jwt.Token) (any, error) { return appKey().Public(), nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(AppID), jwt.WithIssuedAt(), jwt.WithExpirationRequired())
	installation := fmt.Sprintf("/app/installations/%d", InstallationID)
	switch {
	case err != nil || claims.IssuedAt == nil || time.Until(claims.ExpiresAt.Time) > 10*time.Minute:
		fail(w, http.StatusUnauthorized, "A JSON web token could not be decoded")
	case r.Method == http.MethodGet && r.URL.Path == installation:
		send(w, http.StatusOK, object{"app_slug": appSlug, "account": object{"login": Owner}, "permissions": installed()})
	case r.Method == http.MethodPost && r.URL.Path == installation+"/access_tokens":
		f.grant(w, r)
	default:
		fail(w, http.StatusNotFound, "Not Found")
	}
}

func (f *Forge) grant(w http.ResponseWriter, r *http.Request) {
	var grant Grant
	fits := json.NewDecoder(r.Body).Decode(&grant) == nil
	var repositories []object
	for _, name := range grant.Repositories {
		_, err := os.Stat(f.folder(Owner + "/" + name))
		fits = fits && err == nil
		repositories = append(repositories, object{"name": name, "full_name": Owner + "/" + name})
	}
	for name, level := range grant.Permissions {
		fits = fits && (installed()[name] == "write" || installed()[name] == level)
	}
	if !fits {
		fail(w, http.StatusUnprocessableEntity, "The installation does not have what was asked for")
		return
	}
	if len(grant.Permissions) == 0 || f.Overgrant {
		grant.Permissions = installed()
	}
	grant.Token, grant.ExpiresAt = "ghs_"+rand.Text(), time.Now().Add(f.TokenLife).UTC()
	f.mu.Lock()
	f.grants = append(f.grants, grant)
	f.mu.Unlock()
	send(w, http.StatusCreated, object{
		"token": grant.Token, "expires_at": grant.ExpiresAt, "permissions": grant.Permissions, "repositories": repositories,
	})
}

func (f *Forge) revoke(token string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range f.grants {
		f.grants[i].Revoked = f.grants[i].Revoked || f.grants[i].Token == token
	}
}
