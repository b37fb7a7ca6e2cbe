package proxy_test

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"

	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

func Example() {
	rule, err := policy.ParseAllowRule("example.com")
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	p := proxy.New(proxy.Options{
		Decider: policy.Compile(policy.Settings{Allow: []policy.Rule{rule}}),
		Report:  func(event policy.Event) { fmt.Println(event.Decision, event.Target(), event.Reason) },
	})
	defer p.Close()
	go func() { _ = p.Serve(listener) }()

	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()})}}
	response, err := client.Get("http://unlisted.test/")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output:
	// blocked unlisted.test:80 not_listed
	// 403 Forbidden (egressbox: blocked unlisted.test:80: it is not on the allowlist. To allow it, run this outside the sandbox: egressbox allow unlisted.test)
}
