package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	marker         = "egressbox_login_"
	maxMessageSize = 64 << 10 // of a request for a token, or its reply
	// renewalMargin is wider than the agents' own, so that one that asks gets a new token.
	renewalMargin = 10 * time.Minute
	// renewalPause keeps a sandbox from having a good token renewed over and over.
	renewalPause = time.Minute
)

// A grant is what one OAuth sign-in gave.
type grant struct {
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	// Client is how the agent named itself, in a form if IsForm and else in JSON.
	Client map[string]string `json:"client"`
	IsForm bool              `json:"isForm"`

	Access  string    `json:"access"`
	Refresh string    `json:"refresh"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires,omitzero"`
	// Reply is the server's last, with placeholders.
	Reply map[string]json.RawMessage `json:"reply"`
}

var (
	errNoToken = errors.New("its reply holds no token")
	errEnded   = errors.New("the server no longer accepts it")
)

// take notes a token endpoint's reply.
func (g *grant) take(body []byte) error {
	var reply map[string]json.RawMessage
	var tokens struct {
		Access   string  `json:"access_token"`
		Refresh  string  `json:"refresh_token"`
		Identity string  `json:"id_token"`
		Lifetime float64 `json:"expires_in"`
	}
	if json.Unmarshal(body, &reply) != nil || json.Unmarshal(body, &tokens) != nil || tokens.Access == "" {
		return errNoToken
	}
	g.Access, g.Issued, g.Expires = tokens.Access, time.Now(), time.Time{}
	if tokens.Refresh != "" {
		g.Refresh = tokens.Refresh
	}
	if tokens.Lifetime > 0 {
		g.Expires = g.Issued.Add(time.Duration(tokens.Lifetime * float64(time.Second)))
	}
	for name, token := range map[string]string{"access_token": g.Access, "refresh_token": g.Refresh, "id_token": tokens.Identity} {
		if token != "" {
			reply[name], _ = json.Marshal(publicPart(token) + g.suffix(name)) // a string cannot fail
		}
	}
	g.Reply = reply
	return nil
}

func (g *grant) suffix(kind string) string { return marker + g.ID + "_" + kind }

// publicPattern matches what agents read of a token: its kind, or the claims of a JWT without the signature.
var publicPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:sk-ant-[a-z]{3}\d\d-|gh[a-z]_|ya29\.|eyJ[\w-]*\.eyJ[\w-]*\.)`)
})

func publicPart(token string) string { return publicPattern().FindString(token) }

// replyNow is what the agent gets in place of the server's reply. It leaves g alone, which requests share.
func (g *grant) replyNow() []byte {
	reply := map[string]json.RawMessage{}
	maps.Copy(reply, g.Reply)
	if !g.Expires.IsZero() {
		reply["expires_in"] = fmt.Appendf(nil, "%d", max(0, int(time.Until(g.Expires).Seconds())))
	}
	body, _ := json.Marshal(reply) // its members were read as JSON
	return body
}

// isDue reports whether to renew. rejected is a token that a server has answered with 401.
func (g *grant) isDue(rejected string) bool {
	expiresWithin := func(margin time.Duration) bool { return !g.Expires.IsZero() && time.Until(g.Expires) <= margin }
	return g.Refresh != "" && (expiresWithin(0) || time.Since(g.Issued).Abs() >= renewalPause && (expiresWithin(renewalMargin) || g.Access == rejected))
}

// renew makes a request of our own, since the sandbox's could narrow or spoil the grant.
func (g *grant) renew(ctx context.Context, transport http.RoundTripper) error {
	fields := map[string]string{"grant_type": "refresh_token", "refresh_token": g.Refresh}
	maps.Copy(fields, g.Client)
	contentType, body := encode(fields, g.IsForm)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+g.Endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {"egressbox"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusBadRequest, http.StatusUnauthorized:
		return errEnded
	default:
		return fmt.Errorf("%s answered %d", g.Endpoint, response.StatusCode)
	}
	if body, err = fsutil.ReadAtMost(response.Body, 0, maxMessageSize); err != nil {
		return err
	}
	return g.take(body)
}

func encode(fields map[string]string, asForm bool) (contentType string, body []byte) {
	if !asForm {
		body, _ = json.Marshal(fields) // strings cannot fail
		return "application/json", body
	}
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	return "application/x-www-form-urlencoded", []byte(form.Encode())
}

// clientOf picks the client's own name out of a request for a token.
func clientOf(header http.Header, body []byte) (client map[string]string, isForm bool) {
	var named struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	if isForm = !strings.Contains(header.Get("Content-Type"), "json"); isForm {
		form, _ := url.ParseQuery(string(body)) // the server has accepted it
		named.ID, named.Secret = form.Get("client_id"), form.Get("client_secret")
	} else {
		_ = json.Unmarshal(body, &named)
	}
	if client = map[string]string{"client_id": named.ID}; named.Secret != "" {
		client["client_secret"] = named.Secret
	}
	return client, isForm
}
