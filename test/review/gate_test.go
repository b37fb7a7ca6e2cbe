//go:build linux

package review_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const refused = 126

// withStandIns returns a user whose project has harmless scripts under the names of
// dangerous programs. The gate goes by the name, whatever the folder.
func withStandIns(t *testing.T) *testnet.User {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	for _, name := range []string{"rm", "shred", "curl", "npm"} {
		u.WriteFile("fake/"+name, "#!/bin/sh\necho stand-in ran\n")
	}
	return u
}

func wantNothingRan(t *testing.T, result testnet.Result, reasons ...string) {
	t.Helper()
	if result.WantStatus(refused).WantStderr(reasons...).Stdout != "" {
		t.Errorf("part of the command ran:\n%s", result)
	}
}

func TestDangerousStringNeedsAnApproverInEveryMode(t *testing.T) {
	t.Parallel()
	const dangerous = "echo first; fake/rm -rf scratch"
	for _, mode := range []string{"--sandbox=read-only", "--sandbox=workspace-write", "--sandbox=full-access", "--backend=app", "--overlay"} {
		t.Run(mode, func(t *testing.T) {
			u, yes, no := withStandIns(t), newApprover(t, "once"), newApprover(t, "deny")
			u.WriteSettings(`{"approvals": {"autoApprove": true}, "commands": {"rules": [{"prefix": ["fake/rm"], "decision": "allow"}]}}`)

			wantNothingRan(t, u.Run("run", mode, "-c", dangerous), "needs an approver", "fake/rm -rf scratch")
			wantNothingRan(t, u.Run("run", mode, "--webhook", no.url, "-c", dangerous), "declined")
			wantNothingRan(t, u.Run("run", mode, "--webhook", yes.url, "--ask", "never", "-c", dangerous), `"never"`)
			u.Run("run", mode, "--webhook", yes.url, "-c", "echo 'rm -rf .'; fake/rm -f file; exit 7").WantStatus(7).WantStdout("stand-in ran")
			yes.wantNone(t)

			u.Run("run", mode, "--webhook", yes.url, "-c", dangerous).WantStatus(0).WantStdout("first\nstand-in ran")
			if q := yes.wantOne(t); q.Kind != approvals.KindCommand || q.Command != dangerous || !slices.Equal(q.Dangers, []string{"recursive_rm"}) {
				t.Errorf("asked %+v", q)
			}
		})
	}
}

func TestStringThatCannotBeRead(t *testing.T) {
	u, yes := withStandIns(t), newApprover(t, "once")
	// Bash would run the first line before it met the fault in the second.
	const broken = "echo first\necho 'open"
	wantNothingRan(t, u.Run("run", "-c", broken), "cannot be parsed")
	u.Run("run", "--webhook", yes.url, "-c", broken).WantStatus(2).WantStdout("first")
	if q := yes.wantOne(t); !slices.Equal(q.Dangers, []string{"unparsed"}) {
		t.Errorf("asked %+v", q)
	}
	wantNothingRan(t, u.Run("run", "--webhook", yes.url, "-c", strings.Repeat("( ", 5000)+"echo"+strings.Repeat(" )", 5000)), "nested")
	yes.wantNone(t)
}

func TestPrefixRules(t *testing.T) {
	u, yes := withStandIns(t), newApprover(t, "once")
	u.WriteSettings(`{"commands": {"rules": [
		{"prefix": ["fake/npm"], "decision": "allow"},
		{"prefix": ["npm", "install"], "decision": "ask"},
		{"prefix": ["npm", "publish"], "decision": "deny"},
	]}}`)
	run := func(args ...string) testnet.Result {
		return u.Run(append([]string{"run", "--webhook", yes.url}, args...)...)
	}

	run("-c", "fake/npm test").WantStatus(0).WantStdout("stand-in ran")
	run("--", "fake/shred", "file").WantStatus(0).WantStdout("stand-in ran") // the caller chose these words
	wantNothingRan(t, run("-c", "fake/npm install && (env A=1 fake/npm publish)"), "a rule denies `npm publish`")
	wantNothingRan(t, run("--", "fake/npm", "publish"), "a rule denies `npm publish`")
	yes.wantNone(t)

	run("--", "fake/npm", "install").WantStatus(0).WantStdout("stand-in ran")
	if q := yes.wantOne(t); q.Command != "fake/npm install" || len(q.Dangers) != 0 {
		t.Errorf("asked %+v", q)
	}
}

func TestAskUntrusted(t *testing.T) {
	u, yes := withStandIns(t).WithEnv("EGRESSBOX_ASK=untrusted"), newApprover(t, "once")
	u.Run("run", "-c", "ls fake | grep -c .").WantStatus(0).WantStdout("4")
	u.Run("run", "--", "ls", "fake").WantStatus(0).WantStdout("shred")
	wantNothingRan(t, u.Run("run", "-c", "ls >made"), "not known to be read-only")
	wantNothingRan(t, u.Run("run", "--", "touch", "made"), "not known to be read-only")
	if u.Exists("made") {
		t.Fatal("a refused command wrote a file")
	}
	u.Run("run", "--webhook", yes.url, "--", "touch", "made").WantStatus(0)
	if yes.wantOne(t); !u.Exists("made") {
		t.Error("the approved command wrote nothing")
	}
}

func TestFullAccessAsksAboutEveryString(t *testing.T) {
	u, yes := withStandIns(t).WithEnv("EGRESSBOX_SANDBOX=full-access"), newApprover(t, "once")
	u.WriteSettings(`{"commands": {"rules": [{"prefix": ["echo"], "decision": "allow", "outside": true}]}}`)
	wantNothingRan(t, u.Run("run", "-c", "echo ran"), "no sandbox")
	u.Run("run", "--webhook", yes.url, "-c", "echo ran").WantStatus(0).WantStdout("ran").WantStderr("confines nothing")
	yes.wantOne(t)
	u.Run("run", "--ask", "never", "-c", "echo ran").WantStatus(0).WantStdout("ran")
	u.Run("run", "--", "echo", "ran").WantStatus(0).WantStdout("ran")
}

func TestAppBackEndRefusesNetworkClientsWithTheNetworkOff(t *testing.T) {
	u := withStandIns(t).WithEnv("EGRESSBOX_BACKEND=app")
	wantNothingRan(t, u.Run("run", "--network", "off", "-c", "echo first; timeout 5 fake/curl"), "`curl` needs the network")
	u.Run("run", "--network", "off", "-c", "echo curl").WantStatus(0).WantStdout("curl")
	u.Run("run", "-c", "fake/curl").WantStatus(0).WantStdout("stand-in ran").WantStderr("no boundary")
}

func TestTrustedToolRunsOutside(t *testing.T) {
	u, yes := withStandIns(t), newApprover(t, "once")
	u.WriteFile("~/private", "only outside\n")
	u.WriteFile("~/tools/peek", "#!/bin/sh\ncat ~/private && echo \"$@\"\n")
	u.WriteFile("fake/peek", "#!/bin/sh\necho planted\n")
	u = u.WithEnv("PATH=" + u.Path("fake") + ":" + u.Path("~/tools") + ":" + os.Getenv("PATH"))
	u.WriteSettings(`{"approvals": {"autoApprove": true}, "commands": {"rules": [{"prefix": ["peek", "at"], "decision": "allow", "outside": true}]}}`)

	// First, while no sandbox has yet been able to write the project.
	u.Run("run", "--sandbox", "read-only", "--", "peek", "at").WantStatus(0).WantStdout("only outside")
	if result := u.Run("run", "-c", "peek at 'a b'").WantStatus(0).WantStdout("only outside\nat a b"); result.Stderr != "" {
		t.Errorf("the plain command was not silent:\n%s", result)
	}
	u.Run("run", "-c", "peek elsewhere; cat ~/private").WantFailure().WantStdout("planted").WantAbsent("only outside")

	const chain = "peek at | tr a-z A-Z"
	wantNothingRan(t, u.Run("run", "-c", chain), "outside the sandbox")
	u.Run("run", "--webhook", yes.url, "-c", chain).WantStatus(0).WantStdout("ONLY OUTSIDE")
	if q := yes.wantOne(t); q.Command != chain || !strings.Contains(q.Detail, "outside the sandbox") {
		t.Errorf("asked %+v", q)
	}

	wantNothingRan(t, u.Run("run", "--overlay", "-c", "peek at"), "--overlay")
	u.Run("explain", "--overlay", "-c", "peek at").WantStatus(1)

	// A grant spoils the folder for later runs too.
	u.Run("run", "--write", u.Path("~/tools"), "--", "true").WantStatus(0)
	wantNothingRan(t, u.Run("run", "-c", "peek at"), "where a sandbox can write")
}

func TestExplainRunsNothing(t *testing.T) {
	u := withStandIns(t)
	u.WriteSettings(`{"commands": {"rules": [{"prefix": ["npm"], "decision": "deny"}]}}`)
	for script, want := range map[string]struct {
		status   int
		decision string
		dangers  []string
	}{
		"touch made":                             {0, "allow", []string{}},
		"touch made; fake/npm":                   {1, "deny", []string{}},
		"touch made; fake/shred x; fake/rm -r y": {2, "ask", []string{"recursive_rm", "shred"}},
	} {
		var got struct {
			Decision, Reason string
			Dangers          []string
		}
		result := u.Run("explain", "--json", "-c", script).WantStatus(want.status)
		err := json.Unmarshal([]byte(result.Stdout), &got)
		if err != nil || got.Decision != want.decision || got.Reason == "" || got.Dangers == nil || !slices.Equal(got.Dangers, want.dangers) {
			t.Errorf("want %+v (%v):\n%s", want, err, result)
		}
	}
	if u.Exists("made") {
		t.Error("explain ran a command")
	}
}
