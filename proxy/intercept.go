package proxy

import (
	"crypto/tls"
	"net/http"

	"github.com/egressbox/egressbox/policy"
)

// Handling is what an [Interceptor] wants done with an allowed target.
type Handling uint8

// The ways to handle a target. Any other value refuses it too.
const (
	Refuse    Handling = iota // refuse it, because its traffic could not be read
	Tunnel                    // pass its bytes on unread
	Intercept                 // read each request; refuse what is neither TLS nor HTTP
)

// An Interceptor judges and rewrites the requests to some hosts, inside TLS too.
type Interceptor interface {
	// Handling says what to do with target. The hint tells a person what to do
	// if a connection is refused.
	Handling(target policy.Target) (handling Handling, hint string)
	// Certificate returns the certificate to show to clients of host.
	Certificate(host policy.Host) (*tls.Certificate, error)
	// RoundTrip answers request, or passes it to next. The destination, the TLS
	// name and the Host header all agree with target. The URL's scheme is https
	// only if next will verify the upstream's certificate. The request's
	// RemoteAddr and [http.LocalAddrContextKey] give the client's [policy.Origin].
	RoundTrip(request *http.Request, target policy.Target, via policy.Via, next http.RoundTripper) (*http.Response, error)
}
