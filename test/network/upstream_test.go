//go:build linux

package network_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const password = "correct-horse.battery"

// A company is a tinyproxy on the far side that wants a password.
type company struct {
	*testnet.Host
	log *testnet.Process
}

func startCompany(t *testing.T) company {
	t.Helper()
	host, u := testnet.NewHost(t), testnet.NewUser(t, testnet.Root)
	host.ResolveTo(host.IPv4)
	program := testneed.Program(t, "tinyproxy", "tinyproxy-bin")
	settings := u.WriteFile("tinyproxy.conf", fmt.Sprintf("Listen %s\nPort 3128\nTimeout 600\nLogLevel Info\nBasicAuth employee %s\n", host.IPv4, password))
	var process *testnet.Process
	testnet.OnFarSide(t, func() error {
		process = u.Launch(u.Command(program, "-d", "-c", settings))
		return nil
	})
	process.WaitFor("Accepting connections")
	return company{host, process}
}

func (c company) url(password string) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("employee", password), Host: c.Address(3128)}).String()
}

func (c company) variables(password string) []string {
	return []string{"HTTP_PROXY=" + c.url(password), "https_proxy=" + c.url(password)}
}

func TestEveryWayInGoesThroughTheUpstreamProxy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	upstream, allowed, exempt, other := startCompany(t), serve(t, site()).TCP(25, greetThenCount), serve(t, site()), serve(t, site())
	u = u.WithEnv(upstream.variables(password)...).WithEnv("NO_PROXY=unrelated.example, " + exempt.Name)
	b := start(t, u, "--allow", allowed.Name, "--allow", allowed.IPv4.String(), "--allow", exempt.Name)

	b.wantUnreachable(other.Name)
	b.wantUnreachable(other.IPv4.String())
	b.wantReachable(exempt.Name)
	b.wantText("getent hosts "+allowed.Name, "198.18.")
	upstream.WantUntouched()
	allowed.WantUntouched()

	// The record holds what crosses from this machine, and so not what tinyproxy does.
	b.wantReachable(allowed.Name)
	b.wantReachable(allowed.IPv4.String())
	for _, via := range tunnels {
		var greeting [3]byte
		if _, err := b.mustTunnel(via, allowed.Address(25)).Read(greeting[:]); string(greeting[:]) != "220" {
			t.Errorf("%s: the greeting starts with %q, %v", via, greeting, err)
		}
	}
	upstream.log.WaitFor("CONNECT " + allowed.Address(25))
	if seen := allowed.Seen(); len(seen.Connections) > 0 {
		t.Errorf("the proxy was passed by: %+v", seen.Connections)
	}

	wantLines(t, b.finish(), other.Name, other.IPv4.String())
	other.WantUntouched()
}

func TestTheUpstreamProxyStaysOutOfSight(t *testing.T) {
	t.Parallel()
	mux := site()
	mux.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) })
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		upstream, allowed, other := startCompany(t), serve(t, mux), testnet.NewHost(t)
		u = u.WithEnv(upstream.variables(password)...)
		b := start(t, u, "--allow", allowed.Name)
		b.wantOutput(byVariables.curl+"https://"+allowed.Name+" && "+byCapture.curl+"https://"+allowed.Name, testnet.Greeting+testnet.Greeting)
		upstream.log.WaitFor("CONNECT " + allowed.Address(443))
		visible := b.output("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null;:")
		for _, w := range ways {
			visible += b.output(w.curl + "-i " + allowed.Name + "/headers " + allowed.Address(9) + "; " + w.curl + "-i -X TRACE " + allowed.Name + "/headers;:")
		}
		visible += b.output(byVariables.curl + "-i " + other.Name + ";:")
		result := b.finish()
		wantLines(t, result, other.Name)
		for _, secret := range []string{password, base64.StdEncoding.EncodeToString([]byte("employee:" + password)), upstream.Name} {
			if strings.Contains(visible+u.ReadFile(u.AuditLog), secret) {
				t.Errorf("%s is in the sandbox's sight or in the log:\n%s", secret, visible)
			}
		}
	})
}

func TestNamesNeedNotResolveBehindAnUpstreamProxy(t *testing.T) {
	t.Parallel()
	// This proxy is the only one to know the name, and answers for it.
	unknown, u := testnet.NewHost(t).ResolveTo(), newUser(t)
	upstream := testnet.NewHost(t).HTTP(3128, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	u.WriteSettings(fmt.Sprintf(`{"network": {"upstreamProxy": "http://%s"}}`, upstream.Address(3128)))
	b := start(t, u, "--allow", unknown.Name)
	for _, w := range ways {
		b.wantOutput(w.curl+unknown.Name+"/page", "http://"+unknown.Name+"/page")
	}
	unknown.WantUntouched()
}

func TestTheUpstreamSettingWinsOverTheVariables(t *testing.T) {
	t.Parallel()
	upstream, host, unused := startCompany(t), testnet.NewHost(t).Web(), testnet.NewHost(t)
	for _, setting := range []string{upstream.url(password), ""} {
		u := newUser(t).WithEnv("ALL_PROXY=http://" + unused.Address(3128))
		u.WriteSettings(fmt.Sprintf(`{"network": {"upstreamProxy": %q}}`, setting))
		start(t, u, "--allow", host.Name).wantReachable(host.Name)
		if isDirect := len(host.Seen().Connections) > 0; isDirect != (setting == "") {
			t.Errorf("with upstreamProxy %q, direct is %t", setting, isDirect)
		}
		u.Run("config", "show").WantStatus(0).WantAbsent(password)
		u.Run("run", "--dry-run", "--", "true").WantStatus(0).WantAbsent(password)
	}
	unused.WantUntouched()
}

func TestAFaultyUpstreamProxyGives502AndOneLine(t *testing.T) {
	t.Parallel()
	for fault, c := range map[string]struct {
		upstream func(*testing.T) company
		cause    string
	}{
		"wrong password": {startCompany, "user name and password"},
		"not listening":  {func(t *testing.T) company { return company{Host: testnet.NewHost(t)} }, "connection refused"},
		"no such name":   {func(t *testing.T) company { return company{Host: testnet.NewHost(t).ResolveTo()} }, "no such host"},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			upstream, host := c.upstream(t), testnet.NewHost(t).Web()
			b := start(t, newUser(t).WithEnv(upstream.variables("mistyped")...), "--allow", host.Name)
			for _, request := range []string{byVariables.curl + "https://", byVariables.curl, byCapture.curl, byConnect.curl, bySOCKS.curl} {
				b.wantFailure(request+host.Name+" -i", "502 Bad Gateway")
			}
			b.wantUnreachable(host.Name)
			wantLines(t, b.finish().WantStderr(c.cause).WantAbsent("mistyped"), "upstream proxy http://"+upstream.Address(3128))
			host.WantUntouched()
		})
	}
}

func TestABadProxyVariableStopsTheRun(t *testing.T) {
	t.Parallel()
	u := newUser(t).WithEnv("HTTPS_PROXY=http://employee:12/secret@proxy.test:3128")
	u.Run("run", "--", "touch", "ran").WantStatus(125).WantStderr("HTTPS_PROXY", "%-escapes").WantAbsent("secret")
	if u.Exists("ran") {
		t.Error("the command ran")
	}
}
