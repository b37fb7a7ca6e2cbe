package broker

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker/rules"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/originctx"
	"github.com/egressbox/egressbox/policy"
)

// An exchange is one request on its way through the broker.
type exchange struct {
	*Broker
	request  *http.Request // our own copy
	target   policy.Target
	via      policy.Via
	origin   policy.Origin
	next     http.RoundTripper
	path     rules.Path // set once the request has to be judged
	freeSlot func()     // gives back a slot among the open writes, if one was taken
	held     *heldRulings
	cut      context.CancelCauseFunc
}

// RoundTrip implements [proxy.Interceptor]. A refusal is a response, not an error.
func (b *Broker) RoundTrip(request *http.Request, target policy.Target, via policy.Via, next http.RoundTripper) (*http.Response, error) {
	x := &exchange{Broker: b, target: target, via: via, origin: originOf(request), next: next, freeSlot: func() {}, held: &heldRulings{}}
	ctx := x.track(request.Context())
	x.request = request.Clone(ctx)
	x.request.Trailer = request.Trailer // filled in as the body is read
	if x.request.Body == nil {
		x.request.Body = http.NoBody
	}
	defer func() { x.freeSlot() }()
	response, err := x.run(request)
	if cause, isCut := errors.AsType[revoked](context.Cause(ctx)); isCut && err != nil {
		response, err = x.forbidden(cause.refused), nil
	} else if refused, ok := errors.AsType[*refusal](err); ok {
		response, err = x.respondRefused(refused), nil
	} else if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		closeOnCut(ctx, response)
	}
	if response != nil {
		response.Request = request // ours holds the secret
	}
	return response, err
}

func (x *exchange) run(original *http.Request) (*http.Response, error) {
	hasRules, mayBeAction := x.requests.Load().Names(x.target), x.mayBeAction()
	if hasRules || mayBeAction || x.onForge() {
		if err := checkPlain(x.request); err != nil {
			return nil, err
		}
	}
	if hasRules || mayBeAction {
		var err error
		if x.path, err = rules.ParsePath(x.request.URL.EscapedPath()); err != nil {
			return nil, refuse("the path is ambiguous: %v", err)
		}
	}
	if err := x.checkRules(original); err != nil {
		return nil, err
	}
	if mayBeAction {
		return x.routeAction()
	}
	return x.forward(nil)
}

// checkRules goes by the original, since an edit has it judged again while our copy is being changed.
func (x *exchange) checkRules(original *http.Request) error {
	ruling := x.held.hold(x.summary(), func() rules.Ruling {
		requests := x.requests.Load()
		if !requests.Names(x.target) {
			return rules.Ruling{Choice: config.Allow}
		}
		path, err := rules.ParsePath(original.URL.EscapedPath())
		if err != nil || checkPlain(original) != nil {
			return rules.Ruling{Choice: config.Deny, Rule: "network.requests"}
		}
		return requests.Judge(x.target, original.Method, path)
	})
	switch ruling.Choice {
	case config.Allow:
		return nil
	case config.Ask:
		return x.confirm(approvals.Question{Action: "request", Detail: x.summary()}, x.summary())
	default:
		return denial(ruling, x.summary())
	}
}

// summary leaves out the query, which may hold secrets.
func (x *exchange) summary() string {
	return clip(x.request.Method + " " + x.target.Host.String() + x.request.URL.EscapedPath())
}

// checkPlain refuses a request that a server might take for another than its first line says.
func checkPlain(request *http.Request) error {
	if request.Method != strings.ToUpper(request.Method) {
		return refuse("the method is not in capitals")
	}
	for name := range request.Header {
		switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url":
			return refuse("the header %s overrides the method or the path", name)
		}
	}
	if hasParameter(request.URL, func(name, _ string) bool { return name == "_method" }) {
		return refuse("the parameter _method overrides the method")
	}
	return nil
}

// hasParameter reads the query as the most lenient server would: in lower case, and split at semicolons too.
func hasParameter(address *url.URL, matches func(name, value string) bool) bool {
	for pair := range strings.FieldsFuncSeq(address.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		value, _ = url.QueryUnescape(value)
		if matches(strings.ToLower(name), strings.ToLower(value)) {
			return true
		}
	}
	return false
}

func (x *exchange) confirm(question approvals.Question, subject string) error {
	question.Kind, question.Host, question.Port = approvals.KindAction, x.target.Host, x.target.Port
	verdict := x.options.Confirm(originctx.With(x.request.Context(), x.origin), question)
	if verdict.Allows() {
		x.record(verdict, subject+" was approved")
		return nil
	}
	verdict.Decision = policy.Blocked
	return &refusal{verdict: verdict, detail: subject + unapproved(verdict.Reason)}
}

func unapproved(reason policy.Reason) string {
	switch reason {
	case policy.ReasonDeclined:
		return " was declined"
	case policy.ReasonTimeout:
		return " was not approved in time"
	case policy.ReasonNotListed:
		return " needs approval, and nobody is there to ask"
	default:
		return " was not approved"
	}
}

// WasAsked reports whether a block is of a request that needed approval, so that allowing its host would not help.
func WasAsked(block policy.Event) bool {
	return strings.HasSuffix(block.Detail, unapproved(block.Reason))
}
