//go:build linux

package approvals_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// Each interpreter is started on the host as a reviewer, a credential's command and an outside tool.
func TestNoVariableMakesTheHostRunWhatASandboxWrote(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ program, debian, flag, script, variable, file, planted string }{
		{"python3", "python3", "-c", `import json; print(\"run\")`, "PYTHONPATH=%s", "json.py", `open("%s", "w")`},
		{"node", "nodejs", "-e", `console.log(\"run\")`, "NODE_OPTIONS=--require=%s/hook.js", "hook.js", `require("fs").writeFileSync("%s", "")`},
		{"bash", "bash", "-c", "echo run$EGRESSBOX_WEBHOOK_SECRET", "BASH_ENV=%s/rc", "rc", "touch %s"},
		{"perl", "perl", "-e", `use strict; print \"run\"`, "PERL5OPT=-I%s", "strict.pm", `open F, ">%s"; 1`},
	} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			program := testneed.Program(t, c.program, c.debian)
			testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
				host, mark := testnet.NewHost(t).Web(), u.Path("~/ran-on-the-host")
				command := fmt.Sprintf(`[%q, %q, "%s"]`, program, c.flag, c.script)
				u.WriteSettings(fmt.Sprintf(`{"approvals": {"reviewer": "auto_review", "reviewerCommand": %[1]s},
					"credentials": [{"env": "TOKEN", "hosts": ["api.test"], "from": {"command": %[1]s}}],
					"commands": {"rules": [{"prefix": [%[2]q], "decision": "allow", "outside": true}]}}`, command, program))
				u = u.WithEnv("EGRESSBOX_WEBHOOK_SECRET=" + secret)
				steered := u.WithEnv(fmt.Sprintf(c.variable, u.Project))
				planted := fmt.Sprintf(c.planted, mark)
				script := strings.ReplaceAll(c.script, `\"`, `"`)

				steered.Run("run", "--", "sh", "-c", `echo "$1" >"$0"; `+proxied+host.Name, c.file, planted).WantStatus(0)
				name, _, _ := strings.Cut(c.variable, "=")
				// Python would also look in the folder that it starts in.
				steered.Run("run", "-C", u.Mkdir("sub"), "--", program, c.flag, script).WantStatus(0).WantStdout("run").WantAbsent(secret).WantStderr("left out of " + name)
				steered.Run("run", "-C", u.Mkdir("~/other"), "--", "true").WantStatus(0)
				if u.Exists(mark) {
					t.Fatal("what the sandbox wrote ran on the host")
				}

				u.WriteFile("~/trusted/"+c.file, planted)
				u.WithEnv(fmt.Sprintf(c.variable, u.Path("~/trusted"))).Run("run", "--", "true").WantStatus(0)
				if !u.Exists(mark) {
					t.Error("a variable that leads to the user's own folder was not passed")
				}
			})
		})
	}
}

func TestAFullStandardErrorHoldsNoDecisionUp(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	removed := testnet.NewHost(t).TCP(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", "the tunnel is open\n")
		testnet.Echo(conn)
	})
	kept := testnet.NewHost(t).Web()
	u.Run("allow", removed.Address(7000), kept.Name).WantStatus(0)
	unread, full, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	size, err := unix.FcntlInt(full.Fd(), unix.F_GETPIPE_SZ, 0)
	must(t, err)
	_, err = full.Write(make([]byte, size))
	must(t, err)
	cmd := u.Command(testnet.Binary(t), "run", "-v", "--", "sh", "-c", "exec sh 2>&1")
	cmd.Stderr = full
	b := &box{t: t, Process: u.Launch(cmd)}
	full.Close()

	b.fails(captured + "first.test")
	b.fails(proxied + "second.test")
	b.succeeds(captured + kept.Name)
	cut := b.begin("curl -sN --noproxy '*' " + removed.Address(7000))
	b.WaitFor("the tunnel is open")
	u.Run("forget", removed.Address(7000)).WantStatus(0)
	if cut() {
		t.Error("the tunnel ended cleanly")
	}
	u.WriteSettings("{}")
	testkit.Eventually(t, "the last rule to go", func() bool { return !b.begin(proxied + kept.Name)() })

	// No line is lost: the run waits at its end for the reader, as any program does.
	b.Stdin.Close()
	var told strings.Builder
	_, err = unread.WriteTo(&told)
	must(t, err)
	contains(t, told.String()[size:], "blocked first.test", "blocked second.test", "blocked "+removed.Name, "blocked "+kept.Name)
}
