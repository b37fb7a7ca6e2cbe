package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/policy"
)

// A refusal is why a client does not get what it asked for.
type refusal struct {
	status int
	code   string // the error type of RFC 9209
	text   string // for the client, so it names nothing of the host's
	// verdict and detail make the event. A failure that is no decision has neither.
	verdict policy.Verdict
	detail  string
	tried   policy.Host
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) message() string { return "egressbox: " + r.text }

func denial(verdict policy.Verdict, text, detail string) *refusal {
	verdict.Decision = policy.Blocked
	return &refusal{status: http.StatusForbidden, code: "http_request_denied", text: text, verdict: verdict, detail: detail}
}

func blocked(target policy.Target, verdict policy.Verdict) *refusal {
	return denial(verdict, "blocked "+target.String()+": "+explain(target, verdict), "")
}

// blockedAs is for a target that the search list expands to full, which has the verdict.
func blockedAs(target policy.Target, full policy.Host, verdict policy.Verdict) *refusal {
	why := explain(policy.Target{Host: full, Port: target.Port}, verdict)
	return denial(verdict, "blocked "+target.String()+", which stands for "+full.String()+": "+why, full.String())
}

func blockedAddress(target policy.Target, address policy.Address, verdict policy.Verdict) *refusal {
	refused := blocked(target, verdict)
	if verdict.Reason == policy.ReasonPrivateAddress {
		refused.text = "blocked " + target.String() + ": " + explainAddress(target, address)
	}
	refused.detail = address.IP.String()
	return refused
}

func invalidHost(err error) *refusal {
	return denial(policy.Block(policy.ReasonInvalidHost), "blocked an invalid host: "+err.Error(), err.Error())
}

func nameMismatch(target policy.Target, detail string) *refusal {
	return denial(policy.Block(policy.ReasonNameMismatch), "blocked a connection to "+target.String()+": "+detail, detail)
}

// unreadableName is the mismatch of a client whose first bytes servers could read in different ways.
func unreadableName(target policy.Target) *refusal {
	return nameMismatch(target, "its TLS hello or request is malformed")
}

// triedName is the mismatch of a client that used a valid name.
func triedName(target policy.Target, tried policy.Host, detail string) *refusal {
	refused := nameMismatch(target, detail)
	refused.tried = tried
	return refused
}

// namesAnother is the mismatch of a name that has the given verdict.
func namesAnother(target, named policy.Target, verdict policy.Verdict) *refusal {
	refused := triedName(target, named.Host, "it names "+named.Host.String()+", which is not allowed")
	refused.text += "." + adviseListing(named, verdict)
	return refused
}

func notInterceptable(target policy.Target, hint string) *refusal {
	hint = cmp.Or(hint, "only HTTP and HTTPS may go there")
	return denial(policy.Block(policy.ReasonRequestRule), "blocked "+target.String()+": "+hint, strings.Trim(strconv.QuoteToASCII(hint), `"`))
}

func overLimit(detail string) *refusal {
	refused := denial(policy.Block(policy.ReasonLimit), detail, detail)
	refused.status, refused.code = http.StatusServiceUnavailable, "connection_limit_reached"
	return refused
}

func badRequest(status int, text string) *refusal {
	return &refusal{status: status, code: "http_request_error", text: text}
}

func needsPassword() *refusal {
	return badRequest(http.StatusProxyAuthRequired, "this proxy needs a valid user name and password")
}

func badGateway(code, text string) *refusal {
	return &refusal{status: http.StatusBadGateway, code: code, text: text}
}

// failure puts err in our own words: its text may name the host's resolver or addresses.
func failure(target policy.Target, err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	status, code, why := http.StatusBadGateway, "connection_terminated", "the exchange failed"
	network, isNetwork := errors.AsType[net.Error](err)
	operation, _ := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	_, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch timeout := isNetwork && network.Timeout() || errors.Is(err, context.DeadlineExceeded); {
	case isLookup && timeout:
		status, code, why = http.StatusGatewayTimeout, "dns_timeout", "looking up its name timed out"
	case isLookup:
		code, why = "dns_error", "its name does not resolve"
	case timeout:
		status, code, why = http.StatusGatewayTimeout, "connection_timeout", "it did not answer in time"
	case isCertificate:
		code, why = "tls_certificate_error", "its certificate is not trusted"
	case errors.Is(err, syscall.ECONNREFUSED):
		code, why = "connection_refused", "it refused the connection"
	case operation != nil && operation.Op == "dial":
		code, why = "destination_unavailable", "no connection could be made"
	}
	return &refusal{status: status, code: code, text: "cannot reach " + target.String() + ": " + why}
}

func (r *refusal) response() *http.Response {
	body := r.message() + "\n"
	status := "egressbox; error=" + r.code
	if r.verdict.Reason != "" {
		status += fmt.Sprintf("; details=%+q", r.verdict.Reason)
	}
	header := http.Header{
		"Cache-Control":          {"no-store"},
		"Content-Length":         {strconv.Itoa(len(body))},
		"Content-Type":           {"text/plain; charset=utf-8"},
		"Proxy-Status":           {status},
		"X-Content-Type-Options": {"nosniff"},
	}
	if r.status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="egressbox"`)
	}
	return &http.Response{
		// The brackets part the remedy from what a client prints next.
		Status:     fmt.Sprintf("%d %s (%s)", r.status, http.StatusText(r.status), asPhrase(r.message())),
		StatusCode: r.status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header: header, ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
}

// bytes returns the response in HTTP/1.1.
func (r *refusal) bytes() []byte {
	var wire bytes.Buffer
	_ = r.response().Write(&wire) // Memory to memory.
	return wire.Bytes()
}

func (r *refusal) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	response := r.response()
	defer response.Body.Close()
	maps.Copy(w.Header(), response.Header)
	setStatus(request, response.Status)
	w.WriteHeader(r.status)
	_, _ = io.Copy(w, response.Body)
}
