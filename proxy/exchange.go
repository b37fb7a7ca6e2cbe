package proxy

import (
	"cmp"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http/httpguts"

	"github.com/egressbox/egressbox/policy"
)

// An exchange is one admitted request and its response.
type exchange struct {
	flow    *flow
	route   *route
	session *session // nil outside tunnels
	scheme  string

	writer     http.ResponseWriter
	records    *recordWriter // under writer, if the client speaks HTTP/1 in TLS
	upload     *upload
	upgrade    string         // the protocol that the client asks to switch to
	remoteConn net.Conn       // carries a request to switch
	declined   *http.Response // the answer to that request, if it was no switch
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// forwarder uses goproxy's plain path alone. It has no transport or dialer of
// its own, so nothing can leave by goproxy's defaults.
var forwarder = sync.OnceValue(func() *goproxy.ProxyHttpServer {
	server := &goproxy.ProxyHttpServer{Logger: log.New(io.Discard, "", 0), KeepAcceptEncoding: true}
	server.OnRequest().DoFunc(func(request *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		ctx.RoundTripper = goproxy.RoundTripperFunc(func(request *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
			return exchangeOf(request.Context()).send(request), nil
		})
		return request, exchangeOf(request.Context()).declined
	})
	server.OnResponse().DoFunc(func(response *http.Response, ctx *goproxy.ProxyCtx) *http.Response {
		exchangeOf(ctx.Req.Context()).cleanHeader(response.Header)
		return response
	})
	return server
})

// servePlain serves a request for an absolute URL.
func (p *Proxy) servePlain(w http.ResponseWriter, request *http.Request) {
	if request.URL.Host == "" && strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
		// Java's HttpClient takes a pooled connection to its proxy for a tunnel.
		request.URL.Scheme, request.URL.Host = "http", request.Host
	}
	port := uint16(httpPort)
	if request.URL.Scheme == "https" {
		port = httpsPort
	} else if request.URL.Scheme != "http" {
		badRequest(http.StatusBadRequest, "this is a proxy: it takes CONNECT, or a whole http:// or https:// URL").ServeHTTP(w, request)
		return
	}
	c := request.Context().Value(clientKey{}).(*client)
	f, refused := p.open(request.Context(), c, request.URL.Host, port)
	if refused != nil {
		refused.ServeHTTP(w, request)
		return
	}
	defer c.flow.Store(nil)
	defer f.end()
	r, refused := f.admit(nil)
	if refused != nil {
		refused.ServeHTTP(w, request)
		return
	}
	f.resetOnAbort(c)
	(&exchange{flow: f, route: r, scheme: request.URL.Scheme}).serve(w, request.WithContext(f.ctx))
}

func (x *exchange) serve(w http.ResponseWriter, in *http.Request) {
	x.writer = w
	request := x.outgoing(in)
	if x.upgrade != "" {
		response := x.send(request)
		if response.StatusCode == http.StatusSwitchingProtocols {
			x.switchProtocols(response)
			return
		}
		x.declined = response
	}
	forwarder().ServeHTTP(w, request)
}

// outgoing returns the request as the remote end should see it.
func (x *exchange) outgoing(in *http.Request) *http.Request {
	out := in.WithContext(context.WithValue(in.Context(), exchangeKey{}, x))
	out.RequestURI, out.Close = "", false
	out.URL = &url.URL{
		Scheme: x.scheme, Host: x.route.authority(x.scheme),
		Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery,
	}
	if x.route.intercept || x.isSynthetic(in.Host) {
		out.Host = out.URL.Host
	}
	if httpguts.HeaderValuesContainsToken(in.Header["Connection"], "upgrade") && in.ProtoAtLeast(1, 1) {
		// After a switch to HTTP/2, or to what we do not know, requests would go unread.
		asked := in.Header.Get("Upgrade")
		if strings.EqualFold(asked, "websocket") || !x.route.intercept && !strings.Contains(strings.ToLower(asked), "h2") {
			x.upgrade = asked
		}
	}
	wantsTrailers := httpguts.HeaderValuesContainsToken(in.Header["Te"], "trailers")
	removeHopByHop(out.Header)
	if wantsTrailers {
		out.Header.Set("Te", "trailers")
	}
	if x.upgrade != "" {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", x.upgrade)
	}
	if _, ok := out.Header["User-Agent"]; !ok {
		out.Header["User-Agent"] = nil // Or Go would add its own.
	}
	if in.ContentLength == 0 {
		out.Body = http.NoBody
	} else if in.ProtoMajor == 1 {
		_ = http.NewResponseController(x.writer).EnableFullDuplex()
		x.upload = &upload{body: in.Body}
		out.Body = x.upload
	}
	return out
}

// isSynthetic reports whether authority is the target's address in 198.18.0.0/15,
// which means nothing to the remote end.
func (x *exchange) isSynthetic(authority string) bool {
	return strings.HasPrefix(authority, "198.") && x.isTarget(authority)
}

func (x *exchange) isTarget(authority string) bool {
	named, err := x.flow.proxy.parseTarget(authority, x.route.target.Port)
	return err == nil && named == x.route.target
}

// authorityOf leaves out the scheme's own port.
func authorityOf(target policy.Target, scheme string) string {
	if scheme == "https" {
		return strings.TrimSuffix(target.String(), ":443")
	}
	return strings.TrimSuffix(target.String(), ":80")
}

func removeHopByHop(header http.Header) {
	for _, names := range header["Connection"] {
		for name := range strings.SplitSeq(names, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range [...]string{
		"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		delete(header, name)
	}
}

// send returns a response of our own if the request fails: goproxy would show the error's text.
func (x *exchange) send(request *http.Request) (response *http.Response) {
	var err error
	target := x.route.target
	if x.route.intercept {
		response, err = x.flow.proxy.options.Interceptor.RoundTrip(request, target, x.flow.via, x)
	} else {
		response, err = x.RoundTrip(request)
	}
	switch {
	case err != nil:
		response = failure(target, err).response()
	case response.StatusCode >= http.StatusOK:
	case !x.isSwitch(response):
		response.Body.Close()
		response = badGateway("http_protocol_error", target.String()+" switched to a protocol that was not asked for").response()
	case x.upload.isUnfinished():
		// The transport still reads the client, so the relay may not.
		response.Body.Close()
		response = badGateway("http_protocol_error", target.String()+" switched protocols before the request had ended").response()
	default:
		return response
	}
	if response.StatusCode >= http.StatusBadRequest {
		setStatus(request, response.Status)
	}
	if response.Header == nil {
		response.Header = http.Header{}
	}
	// If the response hook changed the body, goproxy would drop Content-Length.
	body := cmp.Or[io.ReadCloser](response.Body, http.NoBody)
	response.Body = &download{ReadCloser: body, client: x.writer, records: x.records, isStream: response.ContentLength < 0}
	return response
}

// cleanHeader leaves a response's header as the client should see it.
func (x *exchange) cleanHeader(header http.Header) {
	removeHopByHop(header)
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // Or Go would guess one.
	}
	// goproxy drops the headers set so far. The rest of an upload is in the way of a next request.
	if x.writer.Header().Get("Connection") == "close" || x.upload.isUnfinished() {
		header.Set("Connection", "close")
	}
}
