package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/broker/gitwire"
	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxShownLength = 200
	// maxDrained is GitHub's limit on a push.
	maxDrained = 2 << 30
)

// A refusal is shown to the sandbox and to the user, so its detail holds nothing of the host's.
type refusal struct {
	verdict policy.Verdict
	detail  string
	push    *gitwire.Push // if set, git is told ref by ref
}

func (r *refusal) Error() string {
	text := "egressbox policy: " + r.detail
	if r.verdict.Explanation != "" {
		text += `. The approver said: "` + r.verdict.Explanation + `"`
	}
	return text
}

func refuse(format string, args ...any) *refusal {
	return &refusal{verdict: policy.Block(policy.ReasonRequestRule), detail: fmt.Sprintf(format, args...)}
}

func denial(ruling rules.Ruling, subject string) *refusal {
	denied := refuse("%s is denied by %s", subject, clip(ruling.Rule))
	denied.verdict.Rule, denied.verdict.Source = ruling.Rule, string(ruling.Source)
	return denied
}

// clip makes hostile text short, printable ASCII.
func clip(text string) string {
	if len(text) > maxShownLength {
		text = text[:maxShownLength] + "..."
	}
	quoted := strconv.QuoteToASCII(text)
	return quoted[1 : len(quoted)-1]
}

func (x *exchange) report(refused *refusal) { x.record(refused.verdict, refused.detail) }

func (x *exchange) record(verdict policy.Verdict, detail string) {
	x.options.Report(policy.Event{
		Time: time.Now(), Via: x.via, Host: x.target.Host, Port: x.target.Port, Verdict: verdict, Detail: detail,
	}, x.origin)
}

func originOf(request *http.Request) policy.Origin {
	client, _ := netip.ParseAddrPort(request.RemoteAddr) // Zero stands for unknown.
	server, _ := request.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return policy.Origin{Client: client, Server: relay.AddrPort(server)}
}

// respondRefused reports a refusal, and words it so that the client shows it.
func (x *exchange) respondRefused(refused *refusal) *http.Response {
	x.report(refused)
	x.freeSlot()
	if x.request.Method == http.MethodPost && x.mentionsPush() {
		// Git reads no reply until it has sent everything.
		_, _ = io.CopyN(io.Discard, x.request.Body, maxDrained)
	}
	if refused.push != nil {
		if report, ok := refused.push.Rejection(refused.Error()); ok {
			return reply(http.StatusOK, pushResultType, report)
		}
	}
	return x.forbidden(refused)
}

func (x *exchange) forbidden(refused *refusal) *http.Response {
	response := reply(http.StatusForbidden, "text/plain; charset=utf-8", []byte(refused.Error()+"\n"))
	if x.target.Host.String() == "api.github.com" || strings.Contains(x.request.Header.Get("Accept"), "json") {
		// gh and git-lfs show this field.
		if body, err := json.Marshal(map[string]string{"message": refused.Error()}); err == nil {
			response = reply(http.StatusForbidden, "application/json; charset=utf-8", append(body, '\n'))
		}
	}
	response.Status += " (" + refused.Error() + ")" // The proxy keeps it to printable ASCII.
	response.Header.Set("Proxy-Status", fmt.Sprintf("egressbox; error=http_request_denied; details=%q", refused.verdict.Reason))
	return response
}

func reply(status int, contentType string, body []byte) *http.Response {
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {contentType}, "Cache-Control": {"no-store"}, "X-Content-Type-Options": {"nosniff"}},
		ContentLength: int64(len(body)),
		Body:          io.NopCloser(bytes.NewReader(body)),
	}
}

// asRefusal words the failure to read a request, unless it is a refusal already.
func asRefusal(subject string, err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	return refuse("%s is refused: %s", subject, clip(err.Error()))
}
