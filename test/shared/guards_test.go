//go:build linux

package shared

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// localOrigin returns the port of a server on every address of this machine.
func localOrigin(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", ":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testnet.Greeting) }),
	}}
	server.Start()
	t.Cleanup(server.Close)
	return portOf(listener.Addr().String())
}

func TestRefusesToStartAndSaysWhy(t *testing.T) {
	t.Parallel()
	busy := localOrigin(t)
	const client = `"clients": {"red": {"tokenFile": "~/red.token"}}`
	for name, c := range map[string]struct{ settings, listen, want string }{
		"everywhere":  {`{}`, ":0", `add "clients"`},
		"own address": {`{}`, testnet.NearIPv4.String() + ":0", `add "clients"`},
		"busy":        {`{}`, "127.0.0.1:" + busy, "port " + busy + " is in use"},
		"no host":     {`{}`, "3128", "HOST:PORT"},
		"empty":       {`{}`, "", "--proxy-listen needs a value"},
		"no token":    {`{"clients": {"red": {"tokenFile": "~/absent"}}}`, ":0", `client "red": cannot read the token`},
		"one token":   {`{"clients": {"a": {"tokenFile": "~/red.token"}, "b": {"tokenFile": "~/red.token"}}}`, ":0", "the same token"},
		"actions":     {`{"actions": {}, ` + client + `}`, ":0", `cannot enforce "actions"`},
		"requests":    {`{"network": {"requests": [{"host": "a.test", "decision": "deny"}]}}`, "127.0.0.1:0", `cannot enforce "network.requests"`},
		"loop":        {`{"network": {"upstreamProxy": "http://localhost:` + busy + `"}}`, "127.0.0.1:" + busy, "is serve itself"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newOperator(t)
			u.WriteSettings(c.settings)
			u.Run(serveArgs("--proxy-listen", c.listen)...).WantStatus(125).WantStderr(c.want)
		})
	}
}

func TestCredentialsAreWithheldAloud(t *testing.T) {
	t.Parallel()
	u, origin := newOperator(t), newOrigin(t)
	u.WriteSettings(twoClients(origin, origin, `"credentials": [{"env": "API_KEY", "hosts": ["a.test"], "from": {"env": "REAL"}}],`))
	start(t, u).WaitFor("do not get the credential API_KEY")
}

func TestNeverLeadsToServeOrItself(t *testing.T) {
	t.Parallel()
	u, other := newOperator(t), localOrigin(t)
	name := testnet.NewHost(t).ResolveTo(testnet.NearIPv4).Name
	u.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": ["localhost:1024-65535", %q, %q]},
		"clients": {"red": {"tokenFile": "~/red.token"}}}`, name, testnet.NearIPv4))
	r := start(t, u, "--listen", ":0", "--proxy-listen", ":0")
	// Not even once the files that tell runs of the ports are gone.
	must(t, os.RemoveAll(u.Path("~/.local/state")))
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]", "host.egressbox.internal", name, testnet.NearIPv4.String()} {
		r.wantConnect(red, host+":"+other, http.StatusOK)
		r.wantConnect(red, host+":"+portOf(r.api), http.StatusForbidden)
		r.wantConnect(red, host+":"+portOf(r.proxy), http.StatusForbidden)
	}
}

func TestASandboxCannotBorrowAnOpenProxy(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	u, origin, other := newOperator(t), newOrigin(t), localOrigin(t)
	r := start(t, u, "--config", u.WriteFile("~/proxy.json", fmt.Sprintf(`{"network": {"allowedDomains": [%q]}}`, origin.Name)))
	curl := []string{"run", "--allow", "localhost:1024-65535", "--", "curl", "-fsS"}
	u.Run(append(curl, "http://localhost:"+other)...).WantStatus(0).WantStdout(testnet.Greeting)
	u.Run(append(curl, "--proxy", "http://"+r.proxy, "http://"+origin.Name)...).WantFailure().WantStderr("the port of egressbox serve")
	origin.WantUntouched()
	r.tunnel("", origin)
}
