package api

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	tokenPrefix    = "ebx1_" // the format's version, and a mark for secret scanners
	minTokenLength = 20
	codeLife       = 15 * time.Minute
	maxCodes       = 16 // unused sign-in links; the oldest stops working
	sessionLife    = 7 * 24 * time.Hour
)

// credentials are the token and what stands in for it in a browser.
//
// There are no cookies, since a browser sends those to every port of a host. A
// link carries a one-time code in its fragment, and the page trades that for a
// session, which it keeps in its own origin's storage. A session is a signed
// expiry time, so it outlives a restart and ends when the token is replaced.
type credentials struct {
	token string

	mu    sync.Mutex
	codes []code
}

type code struct {
	text    string
	expires time.Time
}

// tokenPath returns the file that holds the API's token.
func tokenPath(stateDir string) string { return filepath.Join(stateDir, "token") }

// loadCredentials makes the token if there is none. The caller holds serve's lock.
func loadCredentials(stateDir string) (*credentials, error) {
	token, err := readToken(stateDir)
	if errors.Is(err, fs.ErrNotExist) {
		token = tokenPrefix + rand.Text()
		if err = fsutil.WriteAtomic(tokenPath(stateDir), []byte(token+"\n"), 0o600); err != nil {
			err = fmt.Errorf("cannot save the API's token: %w", err)
		}
	}
	return &credentials{token: token}, err
}

func readToken(stateDir string) (string, error) {
	path := tokenPath(stateDir)
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the API's token: %w", err)
	}
	if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		return "", fmt.Errorf("other users can use %s; delete it, and serve will make a new token when it starts", path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the API's token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if len(token) < minTokenLength || strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return "", fmt.Errorf("%s does not hold a token of %d or more ASCII characters; delete it, and serve will make a new one when it starts", path, minTokenLength)
	}
	return token, nil
}

func (c *credentials) accessOf(r *http.Request) access {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given = strings.TrimSpace(given)
	switch {
	case !strings.EqualFold(scheme, "Bearer"):
		return anyone
	case sameSecret(given, c.token):
		return tokenOnly
	case c.isSession(given):
		return signedIn
	default:
		return anyone
	}
}

func sameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (c *credentials) session(expires time.Time) string {
	expiry := strconv.FormatInt(expires.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(c.token))
	mac.Write([]byte("page session until " + expiry))
	return expiry + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (c *credentials) isSession(given string) bool {
	expiry, _, _ := strings.Cut(given, ".")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	expires := time.Unix(seconds, 0)
	return err == nil && time.Now().Before(expires) && sameSecret(given, c.session(expires))
}

func (c *credentials) newCode() string {
	fresh := code{text: rand.Text(), expires: time.Now().Add(codeLife)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.codes = append(c.codes[max(0, len(c.codes)-maxCodes+1):], fresh)
	return fresh.text
}

// redeem reports whether given is the token or a live code, and uses a code up.
func (c *credentials) redeem(given string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.codes, func(issued code) bool { return sameSecret(given, issued.text) })
	if i < 0 {
		return sameSecret(given, c.token)
	}
	live := time.Now().Before(c.codes[i].expires)
	c.codes = slices.Delete(c.codes, i, i+1)
	return live
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[struct {
		Code string `json:"code"`
	}](r, `{"code": "the code from a sign-in link, or the token"}`)
	if err != nil {
		return err
	}
	if !s.credentials.redeem(strings.TrimSpace(request.Code)) {
		return refuse(http.StatusUnauthorized, "the link has been used or has expired, or the token is wrong")
	}
	return reply(w, map[string]string{"session": s.credentials.session(time.Now().Add(sessionLife))})
}

type signInLink struct {
	URL string `json:"url"`
}

func (s *Server) newSignInLink(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, signInLink{s.SignInLink()})
}
