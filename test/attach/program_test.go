//go:build linux

package attach_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testattach"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestProgramsAreNamedWhereTheyCanBeSeen(t *testing.T) {
	forEach(t, testattach.Distinct, func(t *testing.T, r *testattach.Rig) {
		host, hook := testnet.NewHost(t).Web(), newWebhook(t, r, "deny")
		filter := r.Attach("--webhook", hook.url, "--deny", "*.denied.test", "--log-stdout")
		script := "dig udp.denied.test; dig +tcp tcp.denied.test; " + curl + host.Name + "; true"
		r.Client.Sh(script).WantStatus(0)
		var asked struct{ Data approvals.Question }
		must(t, json.Unmarshal([]byte(hook.questions()[0]), &asked))
		want := map[string]string{"udp.denied.test": "dig", "tcp.denied.test": "dig", host.Name: "curl"}
		if program := asked.Data.Program; r.Way == testattach.Gateway {
			if clear(want); program != nil {
				t.Errorf("a gateway names %v", program)
			}
		} else if program == nil || len(program.Parents) != 1 || !strings.HasPrefix(program.String(), curl+host.Name+", from sh -c") {
			t.Errorf("the question names %v", program)
		}
		_, lines, _ := strings.Cut(stop(t, filter).Stdout, "\n")
		events := decisionsIn(t, lines)
		for _, event := range events {
			if event.Program != want[event.Host.String()] || event.Process != nil {
				t.Errorf("it logs %+v", event)
			}
		}
		if len(events) < 3 {
			t.Errorf("it logs only %s", lines)
		}
	})
}

func TestLateBlocksNameTheirProgram(t *testing.T) {
	forEach(t, only(testattach.Connected, testattach.Sidecar), func(t *testing.T, r *testattach.Rig) {
		listed := testnet.NewHost(t)
		r.Client.SetResolvConf(nameserver + "search cluster.test\n")
		filter := r.Attach("--allow", listed.Name)
		r.Client.Sh("dig db.cluster.test; dig +tcp tcp.cluster.test").WantStatus(0)
		r.Client.Start(python(`import signal, socket, sys
kept = socket.socket(type=socket.SOCK_DGRAM)
try: kept.sendto(b"x", (sys.argv[1], 123))
except PermissionError: pass
signal.pause()`, listed.Name))
		filter.WaitFor(listed.Address(123) + " (not_tcp) from python3")
		stop(t, filter).WantStderr("db.cluster.test (not_listed) from dig;").WantStderr("tcp.cluster.test (not_listed) from dig;")
	})
}
