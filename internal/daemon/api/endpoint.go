package api

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/metrics"
)

// What a client can make an endpoint hold.
const (
	maxConnections = 512
	maxScrapes     = 8 // at one time
	maxHeaderSize  = 16 << 10
	maxBodySize    = 16 << 10
	readTimeout    = 10 * time.Second
	writeTimeout   = 30 * time.Second
	idleTimeout    = 90 * time.Second
	shutdownGrace  = 500 * time.Millisecond
)

const maxPortTries = 5

// A limit labels egressbox_api_refused_total.
type limit string

const (
	limitConnections limit = "connections"
	limitScrapes     limit = "scrapes"
	limitStreams     limit = "streams"
	limitBody        limit = "body"
)

// An Endpoint is an HTTP server on one port.
type Endpoint struct {
	listener *net.TCPListener
	address  netip.AddrPort
	ownNames []string // what a Host header may say, beside an address
	registry *prometheus.Registry
	refused  *prometheus.CounterVec

	http        *http.Server
	connections atomic.Int64
	stopped     chan struct{}
}

// listen calls announce with the address before anything can connect to it.
func listen(address, flag string, collector *metrics.Collector, announce func(netip.AddrPort) error) (*Endpoint, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%s %q is not HOST:PORT, such as %s", flag, address, runlink.DefaultAddress)
	}
	e := &Endpoint{ownNames: []string{"localhost", strings.ToLower(host)}, stopped: make(chan struct{})}
	if machine, err := os.Hostname(); err == nil {
		e.ownNames = append(e.ownNames, strings.ToLower(machine))
	}
	for try := 1; e.listener == nil; try++ {
		if e.address, err = ChooseAddress(address); err != nil {
			return nil, fmt.Errorf("cannot listen on %q: %w; correct %s", address, err, flag)
		}
		if err := announce(e.address); err != nil {
			return nil, fmt.Errorf("cannot tell runs where serve listens: %w", err)
		}
		// A port that was free when we chose it may have been taken since.
		if e.listener, err = Bind(e.address, flag); err != nil && (port != "0" || try == maxPortTries) {
			return nil, err
		}
	}

	e.refused = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "egressbox_api_refused_total", Help: "Requests to this port that were over a limit.",
	}, []string{"limit"})
	for _, known := range []limit{limitConnections, limitScrapes, limitStreams, limitBody} {
		e.refused.WithLabelValues(string(known))
	}
	e.registry = prometheus.NewRegistry()
	e.registry.MustRegister(collector, e.refused)
	return e, nil
}

// Address returns where the endpoint listens.
func (e *Endpoint) Address() netip.AddrPort { return e.address }

// URL returns the endpoint's URL as seen from this machine, without a path.
func (e *Endpoint) URL() string { return baseURL(e.address) }

// Done is closed when the endpoint stops serving.
func (e *Endpoint) Done() <-chan struct{} { return e.stopped }

// Close gives requests that are under way a moment to finish.
func (e *Endpoint) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	var err error
	if e.http.Shutdown(ctx) != nil {
		err = e.http.Close()
	}
	<-e.stopped
	return err
}

func (e *Endpoint) serve(routes []route) {
	ctx, cancel := context.WithCancel(context.Background())
	e.http = &http.Server{
		Handler:        e.router(routes),
		MaxHeaderBytes: maxHeaderSize,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		ErrorLog:       log.New(io.Discard, "", 0), // it would quote what clients send
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				e.connections.Add(-1)
			}
		},
	}
	go func() {
		defer close(e.stopped)
		defer cancel() // ends the event streams
		_ = e.http.Serve(limitedListener{e.listener, e})
	}()
}

// A limitedListener turns a client away at once, where others would leave it waiting.
type limitedListener struct {
	net.Listener
	endpoint *Endpoint
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.endpoint.connections.Add(1) <= maxConnections {
			return conn, nil
		}
		l.endpoint.connections.Add(-1)
		l.endpoint.countRefusal(limitConnections)
		fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: application/json\r\n\r\n"+
			`{"error":"%d connections are open, which is the limit; close some"}`+"\n", maxConnections)
		conn.Close()
	}
}

func (e *Endpoint) countRefusal(over limit) { e.refused.WithLabelValues(string(over)).Inc() }

// metricsRoute calls prepare before a scrape, and what that returns once the scrape is sent.
func (e *Endpoint) metricsRoute(prepare func(*http.Request) (sent func())) route {
	// The default gatherer holds the metrics of the process and of Go's runtime.
	exposition := promhttp.HandlerFor(prometheus.Gatherers{e.registry, prometheus.DefaultGatherer}, promhttp.HandlerOpts{})
	var scrapes atomic.Int64
	return route{method: "GET", path: "/metrics", probe: true, handle: func(w http.ResponseWriter, r *http.Request) error {
		defer scrapes.Add(-1)
		if scrapes.Add(1) > maxScrapes {
			return overLimit(limitScrapes, http.StatusTooManyRequests, "%d scrapes are under way, which is the limit; try again", maxScrapes)
		}
		sent := prepare(r)
		exposition.ServeHTTP(w, r)
		if r.Method == http.MethodGet && http.NewResponseController(w).Flush() == nil && r.Context().Err() == nil {
			sent()
		}
		return nil
	}}
}
