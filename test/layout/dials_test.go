package layout_test

import (
	"slices"
	"strings"
	"testing"
)

// A sidecar's own rules would capture any socket that hostdial has not marked.
func TestOnlyHostdialDialsOut(t *testing.T) {
	dialers := strings.Fields(`net.Dial net.DialTimeout net.DialTCP net.DialUDP net.DialIP net.Dialer crypto/tls.Dial
		net/http.DefaultTransport net/http.DefaultClient net/http.Get net/http.Head net/http.Post net/http.PostForm
		github.com/miekg/dns.Dial github.com/miekg/dns.Exchange github.com/miekg/dns.ExchangeContext`)
	// These reach loopback only.
	mayDial := []string{"./bridge/servers_linux.go", "./internal/launch/loopback.go", "./internal/launch/ports.go"}
	// These dial by themselves unless they are given a dialer. That of hostlookup refuses, and api calls serve on this machine.
	clients := strings.Fields("net.Resolver crypto/tls.Dialer github.com/miekg/dns.Client net/http.Transport")
	inHostdial := 0
	for _, p := range productPackages(t, "linux") {
		used := references(t, p)
		for name, files := range used {
			for _, file := range files {
				switch isDialer := slices.Contains(dialers, name); {
				case isDialer && p.name == "./internal/hostdial":
					inHostdial++
				case isDialer && !slices.Contains(mayDial, file):
					t.Errorf("%s uses %s; dial through package hostdial", file, name)
				case slices.Contains(clients, name) && !slices.Contains(p.imports, "./internal/hostdial") &&
					!isAmong(p.name, "./internal/hostdial ./internal/hostlookup ./internal/daemon/api"):
					t.Errorf("%s uses %s; give it a dialer from package hostdial", file, name)
				}
			}
		}
	}
	if inHostdial == 0 {
		t.Error("the search does not even find hostdial's own calls")
	}
}
