package login

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
	"github.com/egressbox/egressbox/policy"
)

const renewalTimeout = 30 * time.Second

// A Keeper stands between one sandbox and one agent's login.
type Keeper struct {
	store     Store
	signIn    config.SignIn
	atLaunch  record
	isSigning bool
	notify    func(string)

	mu       sync.Mutex // held across a renewal
	received []*grant
	rejected string
	isClosed bool
	failure  string // the last that the user was told of
}

// Open returns nil if nobody has signed in.
func Open(stateDir string, agent config.Agent, notify func(string)) (*Keeper, error) {
	store := In(stateDir, agent.Name)
	stored, err := store.load()
	if err != nil || len(stored.Files) == 0 {
		return nil, err
	}
	return &Keeper{store: store, signIn: agent.SignIn, atLaunch: stored, notify: notify}, nil
}

// Begin returns a keeper that also takes new tokens, for [Keeper.Save].
func Begin(stateDir string, agent config.Agent, notify func(string)) *Keeper {
	store := In(stateDir, agent.Name)
	stored, _ := store.load() // one that cannot be read gets replaced
	return &Keeper{store: store, signIn: agent.SignIn, atLaunch: stored, isSigning: true, notify: notify}
}

// Files returns the login's part of the agent's files, each under "~/".
func (k *Keeper) Files() map[string]seed.Seed {
	files := map[string]seed.Seed{}
	for path, settings := range k.signIn.Implies {
		files[path] = seed.Seed{Settings: seed.As[seed.Object](settings)}
	}
	for path, members := range k.atLaunch.Files {
		// A sign-in starts from nothing, unless the agent keeps those of several providers in one file.
		if !k.isSigning || k.signIn.AddsUp {
			files[path] = seed.Seed{Whole: members}
		}
	}
	return files
}

// Hosts returns those whose requests the keeper has to see.
func (k *Keeper) Hosts() (hosts []policy.Rule) {
	for _, issuer := range k.signIn.Issuers {
		if !k.isSigning && !slices.ContainsFunc(k.atLaunch.Grants, func(g *grant) bool { return g.Endpoint == issuer.Endpoint }) {
			continue
		}
		for _, place := range append([]string{issuer.Endpoint}, issuer.For...) {
			host, _, _ := strings.Cut(place, "/")
			if rule, err := policy.ParseAllowRule(host + ":443"); err == nil {
				hosts = append(hosts, rule)
			}
		}
	}
	return hosts
}

// covers takes places as [config.Issuer] has them.
func covers(places []string, at string) bool {
	return slices.ContainsFunc(places, func(place string) bool {
		return at == strings.TrimSuffix(place, "$") || strings.HasPrefix(at, strings.TrimSuffix(place, "/")+"/")
	})
}

// Exchange answers a request to a token endpoint. It returns nil for what is none of the keeper's
// business, with the body left readable. own carries the keeper's own requests.
func (k *Keeper) Exchange(request *http.Request, target policy.Target, next, own http.RoundTripper) (*http.Response, error) {
	at := placeOf(request, target)
	if request.Method != http.MethodPost || !slices.ContainsFunc(k.signIn.Issuers, func(issuer config.Issuer) bool { return issuer.Endpoint == at }) {
		return nil, nil
	}
	body, err := fsutil.ReadAtMost(request.Body, 0, maxMessageSize)
	if err != nil {
		return nil, fmt.Errorf("a request for a token: %w", err)
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	g, err := k.current(request.Context(), own, func(g *grant) bool {
		return g.Endpoint == at && bytes.Contains(body, []byte(g.suffix("refresh_token")))
	})
	switch {
	case errors.Is(err, errEnded):
		return jsonReply(http.StatusBadRequest, []byte(`{"error": "invalid_grant"}`)), nil
	case err != nil:
		return nil, errors.New("the login could not be renewed")
	case g != nil:
		return jsonReply(http.StatusOK, g.replyNow()), nil
	case k.isSigning:
		return k.receive(request, at, body, next)
	}
	return nil, nil
}

// placeOf returns HOST/PATH, or "" unless the request goes over verified TLS to a path that servers read in one way.
func placeOf(request *http.Request, target policy.Target) string {
	decoded := strings.TrimSuffix(request.URL.Path, "/")
	if request.URL.Scheme != "https" || target.Port != 443 || decoded != "" && decoded != path.Clean(decoded) || strings.ContainsAny(decoded, `\;%`) {
		return ""
	}
	return target.Host.String() + cmp.Or(decoded, "/")
}

// receive passes a sign-in on, and keeps the tokens of the reply.
func (k *Keeper) receive(request *http.Request, endpoint string, asked []byte, next http.RoundTripper) (*http.Response, error) {
	request.Header.Set("Accept-Encoding", "identity")
	response, err := next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	body, err := fsutil.ReadAtMost(response.Body, 0, maxMessageSize)
	if err != nil {
		return nil, err
	}
	g := &grant{ID: rand.Text()[:10], Endpoint: endpoint}
	g.Client, g.IsForm = clientOf(request.Header, asked)
	if g.take(body) != nil { // a device's sign-in that is still pending, for one
		reply := jsonReply(http.StatusOK, body)
		reply.Header["Content-Type"] = response.Header["Content-Type"]
		return reply, nil
	}
	reply := jsonReply(http.StatusOK, g.replyNow())
	k.mu.Lock()
	defer k.mu.Unlock()
	k.received = append(k.received, g)
	return reply, nil
}

func jsonReply(status int, body []byte) *http.Response {
	return &http.Response{
		StatusCode: status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {"application/json"}, "Cache-Control": {"no-store"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}

// Presented returns the placeholder that a request bears and its token, if that may go there.
func (k *Keeper) Presented(request *http.Request, target policy.Target, own http.RoundTripper) (secret.Placeholder, string, error) {
	authorization, at := request.Header.Get("Authorization"), placeOf(request, target)
	if !strings.Contains(authorization, marker) {
		return "", "", nil
	}
	g, err := k.current(request.Context(), own, func(g *grant) bool {
		return strings.HasSuffix(authorization, g.suffix("access_token")) && slices.ContainsFunc(k.signIn.Issuers, func(issuer config.Issuer) bool {
			return issuer.Endpoint == g.Endpoint && covers(issuer.For, at) && (k.isSigning || !covers(issuer.Never, strings.ToLower(at)))
		})
	})
	if g == nil {
		if err != nil {
			err = errors.New("the login could not be read")
		}
		return "", "", err
	}
	// After a failed renewal the old token may still be good, and if not, the server says so in words that the agent knows.
	return secret.Placeholder(authorization[strings.LastIndexByte(authorization, ' ')+1:]), g.Access, nil
}

// Rejected notes that a server has answered a token with 401.
func (k *Keeper) Rejected(token string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.rejected = token
}

// current returns the wanted grant as the store has it now, renewed if that is due, or nil.
func (k *Keeper) current(ctx context.Context, own http.RoundTripper, isWanted func(*grant) bool) (found *grant, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := slices.IndexFunc(k.received, isWanted); i >= 0 {
		return k.received[i], nil
	}
	var stored record
	isDue := func() bool {
		found = nil
		if stored, err = k.store.load(); k.isSigning {
			err = nil // one that cannot be read gets replaced
		}
		if i := slices.IndexFunc(stored.Grants, isWanted); i >= 0 {
			found = stored.Grants[i]
		}
		return found != nil && !k.isClosed && found.isDue(k.rejected)
	}
	if isDue() {
		// A renewal that is given up halfway loses the only good refresh token.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewalTimeout)
		defer cancel()
		err = k.store.locked(ctx, func() error {
			if !isDue() {
				return err // another run was quicker
			} else if err := found.renew(ctx, own); err != nil {
				return err
			}
			return k.store.save(stored)
		})
	}
	if err != nil && err.Error() != k.failure {
		k.failure = err.Error()
		k.notify(fmt.Sprintf("cannot renew the login of %s: %v; if that lasts, run: egressbox login %[1]s", k.store.agent, err))
	}
	return found, err
}

// Close waits for a renewal, so that its tokens are stored, and starts no other.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.isClosed = true
}
