//go:build linux

package network_test

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

//go:embed testdata/Fetch.java
var javaClient string

// forEachSetting runs test for both users on both back ends. Real clients are slow to
// start, so each user and each back end runs once with the proxy variables and once without.
func forEachSetting(t *testing.T, test func(t *testing.T, u *testnet.User, hasVariables bool)) {
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteSettings(fmt.Sprintf(`{"network": {"proxyEnv": %t}}`, isDiagonal(u)))
		test(t, u, isDiagonal(u))
	})
}

func site() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, testnet.Greeting) })
	mux.Handle("/echo", websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
	return mux
}

func serve(t *testing.T, handler http.Handler) *testnet.Host {
	return testnet.NewHost(t).HTTP(80, handler).HTTPS(443, handler)
}

func TestEverydayClientsReachAnAllowedHostAlone(t *testing.T) {
	t.Parallel()
	test := everydayClients(t)
	forEachSetting(t, func(t *testing.T, u *testnet.User, hasVariables bool) { test(t, underRun(t, u), hasVariables) })
}

func everydayClients(t *testing.T) func(t *testing.T, f frontEnd, hasVariables bool) {
	git := testneed.Program(t, "git", "git")
	testneed.Program(t, "node", "nodejs")
	testneed.Program(t, "dig", "dnsutils")
	owner := testnet.NewUser(t, testnet.Root)
	owner.WriteFile("repo/greeting", testnet.Greeting)
	owner.WithDir("repo").Exec("sh", "-ec", "git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first").WantStatus(0)
	mux := site()
	mux.Handle("/repo/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT=" + owner.Project}})

	// Each client prints the greeting of every URL that it is given.
	clients := []struct{ command, refusal string }{
		{"curl -fsS", "curl: ("},
		{`sh -ec 'for url; do cd "$(mktemp -d)"; git clone -q "$url/repo" .; cat greeting; done' sh`, "unable to access"},
		{`NODE_NO_WARNINGS=1 node -e '(async () => { for (const url of process.argv.slice(1)) process.stdout.write(await (await fetch(url)).text()) })()' --`, "fetch failed"},
		{`python3 -S -c 'import sys, urllib.request as r; [print(r.urlopen(url).read().decode(), end="") for url in sys.argv[1:]]'`, "urllib.error"},
	}
	const rawSocket = `python3 -S -c 'import socket, sys; s = socket.create_connection((sys.argv[1], 7)); s.sendall(b"raw"); print(s.makefile().read(3))' `

	return func(t *testing.T, f frontEnd, hasVariables bool) {
		allowed, other := serve(t, mux).TCP(7, testnet.Echo), serve(t, mux).TCP(7, testnet.Echo)
		b := f.start("--allow", allowed.Name)
		variables := map[bool]string{true: "HTTPS_PROXY HTTP_PROXY NO_PROXY http_proxy https_proxy no_proxy"}[hasVariables]
		b.wantOutput(`echo $(env | cut -d= -f1 | grep -i proxy | LC_ALL=C sort)`, variables+"\n")
		for _, client := range clients {
			b.wantFailure(fmt.Sprintf("%s http://%s https://%[2]s https://%s", client.command, allowed.Name, other.Name),
				testnet.Greeting+testnet.Greeting, client.refusal)
		}
		b.wantOutput(rawSocket+allowed.Name, "raw\n")
		b.wantFailure(rawSocket+other.Name, "gaierror")
		b.wantText("dig +short "+allowed.Name, synthetic)
		b.wantText("dig "+other.Name, "NXDOMAIN", "EDE: 15")
		b.wantText("getent hosts "+allowed.Name+" && getent ahostsv4 "+allowed.Name, synthetic, "STREAM")
		b.wantFailure("getent hosts " + other.Name)
		wantLines(t, b.finish().WantStatus(0), "blocked "+other.Name)
		other.WantUntouched()
	}
}

func TestJavaReachesAnAllowedHostAlone(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "javac", "default-jdk-headless")
	quick := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
	author := testnet.NewUser(t, testnet.Root)
	author.Exec("javac", "-J"+quick[0], "-J"+quick[1], "-J"+quick[2], author.WriteFile("Fetch.java", javaClient)).WantStatus(0)
	java := "java " + strings.Join(quick, " ") + " -cp " + author.Project + " Fetch "

	test := func(t *testing.T, f frontEnd, hasVariables bool) {
		allowed, other := serve(t, site()), serve(t, site())
		b := f.start("--allow", allowed.Name)
		b.wantOutput(java+allowed.Name, strings.Repeat(testnet.Greeting+"echo\n", map[bool]int{false: 2, true: 4}[hasVariables]))
		if f.Account == testnet.Ordinary && !hasVariables {
			b.wantFailure(java+other.Name, "ConnectException")
			other.WantUntouched()
		}
	}
	forEachSetting(t, func(t *testing.T, u *testnet.User, hasVariables bool) {
		test(t, underRun(t, u, "--read", author.Project), hasVariables)
	})
	testattach.ForEach(t, []testattach.Way{testattach.RootlessConnected, testattach.Sidecar, testattach.Gateway}, func(t *testing.T, rig *testattach.Rig) { test(t, behindAttach(t, rig), false) })
}

func TestBothAddressFamiliesWork(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) { bothFamiliesWork(t, underRun(t, u)) })
}

func bothFamiliesWork(t *testing.T, f frontEnd) {
	only4, only6, literal := testnet.NewHost(t).Web(), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	only4.ResolveTo(only4.IPv4)
	only6.ResolveTo(only6.IPv6)
	b := f.start("--allow", only4.Name, "--allow", only6.Name, "--allow", literal.IPv4.String(), "--allow", literal6(literal))
	urls := strings.Join([]string{only4.Name, only6.Name, literal.IPv4.String(), literal6(literal)}, " ")
	for _, w := range b.ways {
		b.wantOutput(w.curl+urls, strings.Repeat(testnet.Greeting, 4))
	}
	b.wantOutput(byCapture.curl+"https://"+literal6(literal), testnet.Greeting)
}

func TestANameWithOneDeadAddressWorks(t *testing.T) {
	t.Parallel()
	live, dead := testnet.NewHost(t).Web(), testnet.NewHost(t)
	dead4, dead6 := testnet.NewHost(t).ResolveTo(dead.IPv4, live.IPv6), testnet.NewHost(t).ResolveTo(live.IPv4, dead.IPv6)
	b := start(t, newUser(t), "--allow", dead4.Name, "--allow", dead6.Name, "--allow", dead.Name)
	b.wantOutput(byCapture.curl+"https://"+dead4.Name+" https://"+dead6.Name, testnet.Greeting+testnet.Greeting)
	b.wantFailure(byVariables.curl+"-i "+dead.Name, "502", "error=connection_refused")
	wantLines(t, b.finish().WantStatus(0))
}
