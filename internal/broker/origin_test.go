package broker_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

func TestARefusalNamesItsTunnelsSocket(t *testing.T) {
	origins := make(chan policy.Origin, 2)
	b := newBench(t, withToken(everything(config.Deny)), http.NotFoundHandler(), func(o *broker.Options) {
		o.Report = func(_ policy.Event, from policy.Origin) { origins <- from }
	})
	// The upstream proxy spares the name a look-up, and is never dialled.
	unused := httptest.NewServer(http.NotFoundHandler())
	defer unused.Close()
	p := proxy.New(proxy.Options{
		Decider: policy.Compile(policy.Settings{Allow: hosts("api.github.com")}), Interceptor: b,
		Upstream: func(policy.Target) *url.URL { return must(url.Parse(unused.URL)) },
		ReportFrom: func(_ policy.Event, from policy.Origin) proxy.Meter {
			origins <- from
			return nil
		},
	})
	defer p.Close()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = p.Serve(listener) }()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(b.Bundle())
	for _, http2 := range []bool{false, true} {
		client := http.Client{Transport: &http.Transport{
			Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2,
		}}
		response := must(client.Post("https://api.github.com/repos/acme/app/issues", "", nil))
		response.Body.Close()
		if response.StatusCode != http.StatusForbidden || len(origins) != 2 {
			t.Fatalf("status %d after %d events", response.StatusCode, len(origins))
		}
		if tunnel, refusal := <-origins, <-origins; refusal != tunnel || !refusal.Client.IsValid() {
			t.Errorf("%s: the tunnel came from %+v, and its refusal from %+v", response.Proto, tunnel, refusal)
		}
	}
}
