//go:build linux

package approvals_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func TestAnInstallScriptIsNamedInTheQuestion(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "npm", "npm")
	u, host, hook := newUser(t), testnet.NewHost(t).Web(), startReceiver(t)
	u.WriteFile("package/package.json", `{"name": "fetcher", "version": "1.0.0", "scripts": {"install": "node install.js"}}`)
	u.WriteFile("package/install.js", `require("http").get("http://`+host.Name+`", (reply) => reply.resume())`)
	u.WriteFile("package.json", `{"dependencies": {"fetcher": "file:fetcher.tgz"}}`)
	u.WriteFile(".npmrc", "offline=true\naudit=false\nupdate-notifier=false\n")
	run := u.Start("run", "--webhook", hook.url, "--", "sh", "-c", "tar czf fetcher.tgz package && exec npm install")
	asked := hook.next()
	asked.answer(approvals.Once)
	run.Wait().WantStatus(0)
	if p := asked.Program; p == nil || p.String() != "node install.js, from npm install" || !strings.HasSuffix(p.Dir, "/node_modules/fetcher") {
		t.Errorf("the question names %#v", p)
	}
}

// clients take each way in, to the host that is named after it.
const clients = `
curl -s -u me:hunter2 https://connect.test
curl -s -u me:hunter2 http://http.test
curl -s -u me:hunter2 -x socks5h://127.0.0.1:1021 https://socks.test
curl -s -u me:hunter2 --noproxy '*' https://dns.test
curl -s -u me:hunter2 --noproxy '*' http://203.0.113.7
curl -fsS "$1"`

func TestEachBlockNamesItsProgram(t *testing.T) {
	t.Parallel()
	for account, backend := range map[testnet.Account]testnet.Backend{testnet.Ordinary: testnet.Bwrap, testnet.Root: testnet.Builtin} {
		u, allowed := testnet.NewUser(t, account).WithBackend(backend), testnet.NewHost(t).Web()
		u.WriteFile("clients", clients)
		u.Run("start", "--name", "work", "--allow", allowed.Name).WantStatus(0)
		t.Cleanup(func() { u.Run("stop", "work") })
		for _, command := range [][]string{{"run", "--allow", allowed.Name}, {"exec", "work"}} {
			args := slices.Concat(command[:1], []string{"--report", u.Home + "/report.json"}, command[1:], []string{"--", "sh", "clients", allowed.Name})
			u.Run(args...).WantStatus(0).WantStderr("blocked connect.test:443 (not_listed) from curl; ").WantAbsent("hunter2")
			rows := decode[report.Report](t, u.ReadFile("~/report.json")).Blocked
			for _, row := range rows {
				if p := row.Programs; len(p) != 1 || !strings.HasSuffix(p[0].String(), row.Host.String()+", from sh clients "+allowed.Name) {
					t.Errorf("%s: %s was asked for by %v", command[0], row.Host, p)
				}
			}
			if len(rows) != 5 {
				t.Errorf("%s: blocked %v", command[0], rows)
			}
		}
		u.Run("stop", "work").WantStatus(0)
		u.Run("log", "--blocked").WantStdout("not_listed  program curl")
		for line := range strings.Lines(u.ReadFile(stateDir + "/audit.jsonl")) {
			if event := decode[policy.Event](t, line); event.Process != nil || strings.Contains(line, "hunter2") || (event.Program == "curl") == event.Allows() {
				t.Errorf("the log has %s", line)
			}
		}
	}
}

func TestLateBlocksNameTheirProgram(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	u, listed := newUser(t), testnet.NewHost(t)
	u.WriteFile("send.py", `import socket, sys
kept = socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
kept[1].connect((sys.argv[2], 9))
for send in lambda: kept[0].sendto(b"x", (sys.argv[1], 443)), lambda: kept[1].send(b"x"):
    try: send()
    except PermissionError: pass
input()`)
	run := u.Start("run", "--webhook", startReceiver(t).url, "--allow", listed.Name, "--", "sh", "-c", `getent ahostsv4 undecided.test; python3 -IS send.py "$@"`, "sh", listed.Name, listed.IPv6.String())
	run.WaitFor(":9 (not_tcp) from python3")
	fmt.Fprintln(run.Stdin)
	contains(t, run.Wait().WantStatus(0).Stderr, "undecided.test (not_listed: only looked up) from getent;", listed.Address(443)+" (not_tcp: QUIC) from python3")
}

func TestAProgramThatGaveUpIsStillNamed(t *testing.T) {
	t.Parallel()
	u, host, hook := newUser(t), testnet.NewHost(t).Web(), startReceiver(t)
	b := startBox(t, u, "--webhook", hook.url, "--events", u.Home+"/events")
	b.succeeds(proxied + "https://" + host.Name + " & client=$!")
	asked := hook.next()
	b.succeeds("kill $client")
	testkit.Eventually(t, "the block", func() bool { return strings.Contains(u.ReadFile("~/events"), `"blocked"`) })
	b.end()
	contains(t, u.ReadFile("~/events"), fmt.Sprintf(`"program":"curl","process":{"pid":%d,"name":"curl","command":["curl","-fsS"`, asked.Program.PID))
}

func TestTheCardNamesTheProgram(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	u.WriteFile("fetch", `(exec -a $'cu\e[2Jrl' curl -s `+host.Name+`); true`)
	w := openSandbox(t, u)
	w.Enter("egressbox exec work -- bash fetch")
	card := w.AwaitCard("Host     " + host.Address(80))
	contains(t, card, `Program  "cu\x1b[2Jrl" -s `+host.Name, "From     bash fetch\n", "can be false")
	w.Press("y")
	w.Finish(0)
}
