//go:build linux

package forge_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func writeSource(u *testnet.User, host *testnet.Host, source string) {
	u.WriteSettings(fmt.Sprintf(`{"credentials": [{"env": "KEY", "hosts": [%q], "from": %s}]}`, host.Name, source))
}

func TestSandboxHoldsNoSecret(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		testneed.Program(t, "curl", "curl")
		host := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, presented(r), "echoed as", r.Header.Get("X-Api-Key"))
		}))
		u.WriteFile("~/vault", secret+"\n")
		u.WriteSettings(fmt.Sprintf(`{"credentials": [
			{"env": "A", "hosts": [%[1]q], "from": {"env": "HOST_VALUE"}},
			{"env": "B", "hosts": [%[1]q], "from": {"file": %[2]q}},
			{"env": "C", "hosts": [%[1]q], "from": {"command": ["cat", %[3]q]}},
		]}`, host.Name, u.WriteFile("in-project", secret+"\r\n"), u.Path("~/vault")))
		u = u.WithEnv("HOST_VALUE="+secret, "A="+secret, "COPY=around "+secret)
		run := u.Start("run", "-v", "--allow", host.Name, "--env", "HOST_VALUE", "--", "sh", "-c", `
			for KEY in $A $B $C; do `+curlWithKey+`https://`+host.Name+`; done | tee /tmp/replies
			search() { grep -rlsa -D skip -e "$1" ~ /tmp /run /etc /dev/shm /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/mountinfo; }
			echo "secret in: [$(search '`+secretPattern+`')]"
			echo "placeholder in: $(search "$B" | grep -m1 environ)"
			echo searched; read done`)
		run.WaitFor("searched")

		commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		sawRun := false
		for _, path := range commandLines {
			line, _ := os.ReadFile(path) // other tests' processes come and go
			sawRun = sawRun || strings.Contains(string(line), host.Name)
			if strings.Contains(string(line), secret) {
				t.Errorf("the secret is in the arguments %q", line)
			}
		}
		run.Stdin.Close()
		result := run.Wait().WantStdout("secret in: []", "placeholder in: /proc/").WantStderr(`"COPY" is left out`).WantAbsent(secret)
		if !sawRun || strings.Count(result.Stdout, "secret echoed as ***") != 3 || strings.Contains(u.ReadFile(u.AuditLog), secret) {
			t.Errorf("saw the run's process = %v\n%s\n%s", sawRun, result, u.ReadFile(u.AuditLog))
		}
	})
}

func TestFailingSourceStopsTheLaunch(t *testing.T) {
	t.Parallel()
	u, host := testnet.NewUser(t, testnet.Ordinary), testnet.NewHost(t)
	u.WriteFile("~/tools/leaky", "#!/bin/sh\necho "+secret+"; echo "+secret+" >&2; exit 3\n")
	for source, cause := range map[string]string{
		`{"env": "UNSET"}`:     "is not set",
		`{"file": "~/absent"}`: "absent",
		`{"command": ["` + u.Path("~/tools/leaky") + `"]}`: "exit status 3",
	} {
		writeSource(u, host, source)
		u.Run("run", "--", "touch", "ran").WantStatus(125).WantStderr("credential KEY ("+u.SettingsFile, cause).WantAbsent(secret)
	}
	if u.Exists("ran") {
		t.Error("the command ran")
	}
}

func TestSourceCommandFromAnEarlierGrantIsRefused(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary)
	writeSource(u, testnet.NewHost(t), `{"command": ["`+u.WriteFile("~/tools/vault", "#!/bin/sh\necho "+secret+"\n")+`"]}`)
	u.Run("run", "--", "true").WantStatus(0)
	u.Run("run", "--config", u.WriteFile("~/other.json", "{}"), "--write", u.Path("~/tools"), "--", "true").WantStatus(0)
	u.Run("run", "--", "true").WantStatus(125).WantStderr("credential KEY", "where a sandbox can write")
}

func TestCredentialsWithoutASandbox(t *testing.T) {
	t.Parallel()
	host := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(tellKey))
	u := withKey(t, testnet.NewUser(t, testnet.Ordinary), proxied, host, "")
	const unbrokered = "credentials, actions and network.requests do not apply"
	script(u, curlWithKey+"https://$HOST; env", "--backend", "app").WantStatus(0).WantStdout("secret by").WantAbsent(secret).WantAbsent(unbrokered)
	script(u, `echo "[$KEY]" $HOST_VALUE`, "-q", "--sandbox", "full-access").WantStatus(0).WantStdout("[] " + secret).WantStderr(unbrokered)

	b := &bench{t: t, decision: "deny"}
	hook := httptest.NewServer(http.HandlerFunc(b.answer))
	defer hook.Close()
	u.WriteSettings(`{"actions": {}, "commands": {"rules": [{"prefix": ["id"], "decision": "allow", "outside": true}]}}`)
	u.Run("run", "--webhook", hook.URL, "-c", "id | cat").WantStatus(126)
	wantText(t, b.webhookText(), unbrokered)
}
