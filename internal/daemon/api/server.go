// Package api is the HTTP side of egressbox serve: metrics, health, the
// approvals API and the page. It also holds a client for that API.
//
// Runs reach it through package runlink, and the shared proxy's clients through [Server.Join].
package api

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/metrics"
)

// catchUpWait is half of the time that Prometheus gives a scrape by default.
const catchUpWait = 5 * time.Second

// Options say how to start a [Server].
type Options struct {
	StateDir string
	Listen   string // HOST:PORT; port 0 picks a free one
	Version  string
	Rules    Rules
	Backend  Backend
	// IsProxy says that serve is there for the shared proxy, which needs no back end.
	IsProxy bool
	// Notify, if set, gets a line about a fault.
	Notify func(string)
}

// Backend is the state of the sandbox back end, for /healthz.
type Backend struct {
	Name   string `json:"name"`
	Usable bool   `json:"usable"`
	// Detail says what is missing. Anyone who can reach the port can read it.
	Detail string `json:"detail,omitempty"`
}

// A Server is a running serve.
type Server struct {
	*Endpoint
	options     Options
	hub         *runlink.Hub
	feed        *feed
	credentials *credentials
	collector   *metrics.Collector
	backlog     *backlog
	proxyHealth proxyHealth
}

// Start takes the state folder's socket and the port, and serves until Close.
func Start(options Options) (*Server, error) {
	if options.Rules == nil {
		return nil, errors.New("the server needs its rules")
	}
	collector := metrics.New(options.Version)
	s := &Server{options: options, feed: newFeed(), collector: collector, backlog: newBacklog(collector, options.StateDir, options.Notify)}
	var err error
	if s.hub, err = runlink.Listen(options.StateDir, s.backlog, s.feed); err != nil {
		return nil, err
	}
	s.backlog.begin()
	if s.credentials, err = loadCredentials(options.StateDir); err == nil {
		s.Endpoint, err = listen(options.Listen, "--listen", collector, func(address netip.AddrPort) error { return s.hub.Announce(address, 0) })
	}
	if err != nil {
		s.backlog.close()
		return nil, errors.Join(err, s.hub.Close())
	}
	s.serve(s.routes())
	return s, nil
}

// AnnounceProxy tells this user's runs the port of the shared proxy, through which
// a sandbox would get another's rules. It must come before listening there.
func (s *Server) AnnounceProxy(port uint16) error { return s.hub.Announce(s.address, port) }

// Join links a sandbox that lives in this process, as [runlink.Join] links a run.
func (s *Server) Join(sandbox approvals.Sandbox) *runlink.Client { return s.hub.Join(sandbox) }

// SignInLink returns a link to the page that works once, within a quarter of an
// hour. Whoever opens it first can use the API.
func (s *Server) SignInLink() string { return s.URL() + "/#code=" + s.credentials.newCode() }

// Close stops serving. Runs carry on, and link to the next serve.
func (s *Server) Close() error {
	defer s.backlog.close()
	// The port closes first, so that it is never open and unannounced.
	return errors.Join(s.Endpoint.Close(), s.hub.Close())
}

// access says who may use a route.
type access int

const (
	anyone   access = iota
	signedIn        // the token, or a session of the page
	tokenOnly
)

func (s *Server) routes() []route {
	return []route{
		s.metricsRoute(func(r *http.Request) func() {
			s.catchUp(r)
			return s.backlog.scraping()
		}),
		{method: "GET", path: "/healthz", probe: true, handle: s.health},
		{method: "GET", path: "/{$}", handle: s.page},
		{method: "GET", path: "/assets/{name}", handle: asset},
		{method: "POST", path: "/v1/sessions", handle: s.signIn},
		s.authorized(tokenOnly, "POST", "/v1/sign-in-links", s.newSignInLink),
		s.authorized(signedIn, "GET", "/v1/approvals", s.listApprovals),
		s.authorized(signedIn, "POST", "/v1/approvals/{id}", s.answer),
		s.authorized(signedIn, "GET", "/v1/answers", s.listAnswers),
		s.authorized(signedIn, "DELETE", "/v1/answers/{id}", s.withdrawAnswer),
		s.authorized(signedIn, "GET", "/v1/events", s.streamEvents),
		s.authorized(signedIn, "GET", "/v1/sandboxes", s.listSandboxes),
		s.authorized(signedIn, "GET", "/v1/activity", s.showActivity),
		s.authorized(signedIn, "GET", "/v1/rules", s.listRules),
		s.authorized(signedIn, "POST", "/v1/rules", s.addRule),
		s.authorized(signedIn, "DELETE", "/v1/rules", s.forgetRule),
		s.authorized(signedIn, "GET", "/v1/openapi.json", describeAPI),
	}
}

func (s *Server) authorized(need access, method, path string, handle handler) route {
	return route{method: method, path: path, handle: func(w http.ResponseWriter, r *http.Request) error {
		if s.credentials.accessOf(r) < need {
			return refuse(http.StatusUnauthorized, "the token is missing or wrong; send the header Authorization: Bearer, with the content of the file token in egressbox's state folder")
		}
		return handle(w, r)
	}}
}

// catchUp makes the reply to r account for every run that has ended.
func (s *Server) catchUp(r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), catchUpWait)
	defer cancel()
	s.hub.CatchUp(ctx)
}

// ListenMetrics serves /metrics alone, for one run that has no serve.
func ListenMetrics(address string, collector *metrics.Collector) (*Endpoint, error) {
	endpoint, err := listen(address, "--metrics-listen", collector, func(netip.AddrPort) error { return nil })
	if err != nil {
		return nil, err
	}
	isAlive := func(w http.ResponseWriter, _ *http.Request) error { return reply(w, map[string]string{"status": "ok"}) }
	endpoint.serve([]route{endpoint.metricsRoute(func(*http.Request) func() { return func() {} }), {method: "GET", path: "/healthz", probe: true, handle: isAlive}})
	return endpoint, nil
}

// baseURL returns a URL at which this machine reaches address.
func baseURL(address netip.AddrPort) string {
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port())
	}
	return "http://" + address.String()
}
