package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// A handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method, path string
	// probe marks what Prometheus and a kubelet fetch, under names that we cannot know.
	probe  bool
	handle handler
}

// A refusal is an error with its status. Any other error is a 500.
type refusal struct {
	status int
	text   string
	over   limit
}

func (r refusal) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return overLimit("", status, format, args...)
}

func overLimit(over limit, status int, format string, args ...any) error {
	return refusal{status: status, text: fmt.Sprintf(format, args...), over: over}
}

type errorBody struct {
	Error string `json:"error"`
}

func (e *Endpoint) router(routes []route) http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, known := range routes {
		mux.Handle(known.method+" "+known.path, e.adapt(known))
		methods[known.path] = append(methods[known.path], known.method)
	}
	for path, allowed := range methods {
		mux.Handle(path, e.adapt(route{handle: func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return refuse(http.StatusMethodNotAllowed, "this route takes only %s", strings.Join(allowed, ", "))
		}}))
	}
	mux.Handle("/", e.adapt(route{handle: func(http.ResponseWriter, *http.Request) error { return errNoRoute() }}))
	return mux
}

func errNoRoute() error { return refuse(http.StatusNotFound, "there is no such route") }

func (e *Endpoint) adapt(known route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxBodySize)
		err := e.checkSource(r, known.probe)
		if err == nil {
			err = known.handle(w, r)
		}
		if err == nil {
			return
		}
		refused := refusal{status: http.StatusInternalServerError}
		if errors.As(err, &refused) && refused.over != "" {
			e.countRefusal(refused.over)
		}
		if refused.status == http.StatusUnauthorized {
			header.Set("WWW-Authenticate", "Bearer")
		}
		writeJSON(w, refused.status, errorBody{err.Error()})
	}
}

// checkSource keeps out a web page that has pointed its own name at this machine,
// or that calls from another origin. The port is not compared, so forwarding it works.
func (e *Endpoint) checkSource(r *http.Request, probe bool) error {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
	_, err := netip.ParseAddr(host)
	known := err == nil || slices.Contains(e.ownNames, host)
	public := probe && !e.address.Addr().IsLoopback()
	if !known && !public {
		return refuse(http.StatusForbidden, "the Host header names another server; use an IP address, localhost or this machine's name")
	}
	for _, origin := range r.Header.Values("Origin") {
		if !strings.EqualFold(origin, "http://"+r.Host) {
			return refuse(http.StatusForbidden, "a page from another origin may not call this server")
		}
	}
	return nil
}

func reply[T any](w http.ResponseWriter, body T) error {
	writeJSON(w, http.StatusOK, body)
	return nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

// readJSON takes any Content-Type, as curl -d sends a form's. No other site can
// forge a request, since a browser adds no credential of ours by itself.
func readJSON[T any](r *http.Request, example string) (body T, err error) {
	content, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, overLimit(limitBody, http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxBodySize)
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err != nil || !json.Valid(content) {
		return body, refuse(http.StatusBadRequest, "the body is not JSON; send one object, such as %s", example)
	}
	if err := decoder.Decode(&body); err != nil {
		return body, refuse(http.StatusBadRequest, "the body has an unknown key or a value of the wrong type; send one such as %s", example)
	}
	return body, nil
}
