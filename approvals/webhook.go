package approvals

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/policy"
)

const (
	// minSecretBytes is the least that Standard Webhooks allows.
	minSecretBytes = 24
	connectTimeout = 10 * time.Second
	secretHint     = `make one with: echo "whsec_$(openssl rand -base64 32)"`
)

type webhook struct {
	url string
	// origin names the webhook in errors. The rest of its URL may be a secret.
	origin string
	signer *standardwebhooks.Webhook // nil only on loopback
	client *http.Client
}

// NewWebhook returns an approver that posts each question to address, signed as
// Standard Webhooks specifies. The secret is whsec_ and at least 24 bytes in
// base64; it may be empty only for an address on loopback.
//
// Status 200 with a [Reply] answers, 202 leaves the question open for another
// approver, and anything else is no answer. After a 202 with {"notifyClosed": true},
// a second post says how the question ended. No redirect is followed
// and no proxy is used. Replies are not signed, so only https protects one that
// crosses a network.
func NewWebhook(address, secret string) (Approver, error) {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("the webhook's address is not a URL such as https://example.com/approve")
	}
	hook := &webhook{url: parsed.String(), origin: parsed.Scheme + "://" + parsed.Host}
	dialer := hostdial.Dialer{Timeout: connectTimeout}
	switch secret = strings.TrimSpace(strings.TrimPrefix(secret, "\uFEFF")); {
	case secret != "":
		if hook.signer, err = newSigner(secret); err != nil {
			return nil, err
		}
	case isLoopback(parsed.Hostname()):
		dialer.Control = stayOnLoopback
	default:
		return nil, fmt.Errorf("the webhook at %s is not on loopback, so it needs a secret; %s", hook.origin, secretHint)
	}
	hook.client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:            dialer.DialContext,
			TLSHandshakeTimeout:    connectTimeout,
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: maxReplyBytes,
		},
	}
	return hook, nil
}

func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil {
		return nil, errors.New("the webhook secret is not whsec_ followed by base64; " + secretHint)
	}
	if len(key) < minSecretBytes {
		return nil, fmt.Errorf("the webhook secret is too short: it has %d of the %d bytes needed; %s", len(key), minSecretBytes, secretHint)
	}
	return standardwebhooks.NewWebhookRaw(key)
}

func isLoopback(name string) bool {
	host, err := policy.ParseHost(name)
	addr, _ := host.Addr()
	return err == nil && (host.IsLocalhost() || addr.IsLoopback())
}

// stayOnLoopback holds even if a resolver sends "localhost" elsewhere.
func stayOnLoopback(_, address string, _ syscall.RawConn) error {
	if peer, err := netip.ParseAddrPort(address); err != nil || !peer.Addr().IsLoopback() {
		return errors.New("the address is not on loopback, so it needs a secret")
	}
	return nil
}

func (w *webhook) Connected() bool { return true }

func (w *webhook) Present(ctx context.Context, question Question, settle Settle) error {
	return w.Ask(ctx, question, settle.Reply)
}

func (w *webhook) Ask(ctx context.Context, question Question, settle func(Reply) error) error {
	reply, wantsClosed, err := w.request(ctx, question)
	switch {
	case err != nil:
	case reply.Answer == "":
		if <-ctx.Done(); wantsClosed {
			return w.tellClosed(ctx, question)
		}
	case ctx.Err() == nil:
		err = deliver(question, reply.Via("webhook"), settle)
	}
	if err != nil {
		return fmt.Errorf("no answer from the webhook at %s: %w", w.origin, err)
	}
	return nil
}

// request returns an empty reply if one is promised for later.
func (w *webhook) request(open context.Context, question Question) (_ Reply, wantsClosed bool, _ error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(open))
	defer cancel()
	defer context.AfterFunc(open, func() { time.AfterFunc(acceptGrace, cancel) })()
	response, err := post(ctx, w, question.ID, "approval.requested", question)
	if err != nil {
		return Reply{}, false, err
	}
	defer response.Body.Close()
	content := io.LimitReader(response.Body, maxReplyBytes+1)
	switch status := response.StatusCode; {
	case status == http.StatusAccepted:
		var wishes struct {
			NotifyClosed bool `json:"notifyClosed"`
		}
		_ = json.NewDecoder(content).Decode(&wishes) // A 202 may have any body.
		return Reply{}, wishes.NotifyClosed, nil
	case status/100 == 3:
		return Reply{}, false, fmt.Errorf("it redirects (status %d); give its final address", status)
	case status != http.StatusOK:
		return Reply{}, false, fmt.Errorf("it replied with status %d, not 200 or 202", status)
	}
	body, err := io.ReadAll(content)
	if err != nil {
		return Reply{}, false, err
	}
	if len(body) > maxReplyBytes {
		return Reply{}, false, errors.New("its reply is longer than 64 KiB")
	}
	reply, err := decodeReply(body)
	return reply, false, err
}

func post[Data any](ctx context.Context, w *webhook, id, kind string, data Data) (*http.Response, error) {
	now := time.Now().UTC().Truncate(time.Second)
	body, err := json.Marshal(struct {
		Type      string    `json:"type"`
		Timestamp time.Time `json:"timestamp"`
		Data      Data      `json:"data"`
	}{kind, now, data})
	if err != nil {
		return nil, err
	}
	request, err := w.newRequest(ctx, id, now, body)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer w.client.CloseIdleConnections() // Or a dial would outlive a withdrawn question.
	response, err := w.client.Do(request)
	return response, withoutURL(err)
}

func (w *webhook) newRequest(ctx context.Context, id string, now time.Time, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "egressbox")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if w.signer != nil {
		signature, err := w.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return request, nil
}

func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
