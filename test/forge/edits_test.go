//go:build linux

package forge_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// oneConnection sends a request for each line of its input, all on one HTTP/2 connection.
const oneConnection = `
const session = require("http2").connect("https://" + process.env.HOST)
require("readline").createInterface({input: process.stdin}).on("close", () => process.exit()).on("line", line => {
	const stream = session.request({":path": line.split(" ")[1]})
	stream.on("response", head => console.log(line + ": " + head[":status"])).on("error", () => console.log(line + " is cut")).resume()
})`

func streaming(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, "it streams")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

// editor's edit saves request rules, and learns from the notice for another key that the run has taken them.
func editor(t *testing.T, u *testnet.User, host *testnet.Host) (settings func(requests string) string, edit func(*testnet.Process, string)) {
	edits := 0
	settings = func(requests string) string {
		return fmt.Sprintf(`{"network": {"allowedDomains": [%q], "requests": [%s]}, "environment": {"set": {"A": "s3cret%d"}}}`,
			host.Name, strings.ReplaceAll(requests, "HOST", host.Name), edits)
	}
	return settings, func(run *testnet.Process, requests string) {
		edits++
		u.WriteSettings(settings(requests))
		testkit.Eventually(t, "the notice", func() bool {
			return strings.Count(run.Stderr(), u.SettingsFile+": the change to environment.set waits for the next run") == edits
		})
	}
}

func TestEditedRequestRulesReachOpenConnections(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "node", "nodejs")
	testneed.Program(t, "python3", "python3")
	routes := http.NewServeMux()
	routes.HandleFunc("/", tellKey)
	routes.HandleFunc("/stream", streaming)
	routes.Handle("/socket", websocket.Server{Handler: func(socket *websocket.Conn) {
		_, _ = io.WriteString(socket, "open") // a failure shows at the client
		_, _ = io.Copy(socket, socket)
	}})
	host := testnet.NewHost(t).HTTPS(443, routes)
	u := testnet.NewUserOnDisk(t, testnet.Ordinary).WithEnv("HOST=" + host.Name)
	const allow, deny = `{"host": "HOST", "decision": "allow"}`, `{"host": "HOST", "decision": "deny"}`
	settings, edit := editor(t, u, host)
	u.WriteSettings(settings(allow))
	u.WriteFile("socket.txt", pythonWebSocket+"try: stream.read()\nexcept OSError: pass\nprint('the socket has closed')")
	run := u.Start("run", "--", "sh", "-c", `KEY=none python3 -u socket.txt & exec node -e "$0"`, oneConnection)
	ask := func(line, status string) {
		t.Helper()
		fmt.Fprintln(run.Stdin, line)
		wantText(t, run.WaitFor(line+": "), status)
	}
	run.WaitFor("websocket: open ping")
	ask("1 /stream", "200")

	edit(run, deny+`, {"host": "HOST", "path": "/s*", "decision": "allow"}`)
	ask("2 /a", "403")
	if text := run.Stdout(); strings.Contains(text, "is cut") || strings.Contains(text, "has closed") {
		t.Errorf("what is still allowed has ended:\n%s", text)
	}
	edit(run, deny)
	run.WaitFor("1 /stream is cut")
	run.WaitFor("the socket has closed")
	edit(run, allow)
	ask("3 /b", "200")
	edit(run, deny)
	ask("4 /c", "403")
	run.Stdin.Close()
	run.Wait().WantStatus(0).WantAbsent("s3cret").WantStderr("/stream was cut after")
	wantLines(t, "forwarded", host.Seen().Requests, "GET "+host.Name+"/socket", "GET "+host.Name+"/stream", "GET "+host.Name+"/b")
}

func TestNewRequestRuleBlocksAHostThatIsNotIntercepted(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	host := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(streaming))
	u := testnet.NewUserOnDisk(t, testnet.Root).WithEnv("HOST=" + host.Name)
	settings, edit := editor(t, u, host)
	u.WriteSettings(settings(""))
	run := u.Start("run", "-q", "--", "sh", "-c", `while read step; do curl -sN https://$HOST/$step; echo "$step has ended"; done`)
	for round := range 2 {
		fmt.Fprintln(run.Stdin, fmt.Sprint("open", round))
		testkit.Eventually(t, "a tunnel", func() bool { return strings.Count(run.Stdout(), "it streams") == round+1 })
		edit(run, `{"host": "HOST", "methods": ["POST"], "decision": "deny"}`)
		fmt.Fprintln(run.Stdin, fmt.Sprint("blocked", round))
		run.WaitFor(fmt.Sprint("blocked", round, " has ended"))
		edit(run, "")
	}
	run.Stdin.Close()
	warning := u.SettingsFile + ":1: network.requests now names " + host.Name
	if text := run.Wait().WantStatus(0).Stderr; strings.Count(text, warning) != 2 {
		t.Errorf("want %q twice in:\n%s", warning, text)
	}
	wantLines(t, "forwarded", host.Seen().Requests, "GET "+host.Name+"/open0", "GET "+host.Name+"/open1")
}

func TestEditedActionsAreFollowed(t *testing.T) {
	t.Parallel()
	b := newBench(t, testnet.NewUserOnDisk(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"push": "allow"`)
	run := b.Start("run", "--", "sh", "-c", clone("https://github.com/acme/app")+`git push origin HEAD:before; echo pushed; read _; git push origin HEAD:after`)
	run.WaitFor("pushed")
	b.configure(proxied, fromVariable, `"push": "deny", "repositories": ["acme/listed"]`)
	run.WaitFor("the change to actions.repositories waits for the next run")
	run.Stdin.Close()
	run.Wait().WantStatus(1).WantStderr("denied by actions.push")
	b.wantRef("acme/app", "before", true)
	b.wantRef("acme/app", "after", false)
}
