//go:build linux && agents

package agents_test

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

// comeBack does what the browser does once the user has signed in.
func (d desk) comeBack(w *windowtest.Window, account string) {
	d.t.Helper()
	screen := strings.NewReplacer("\n", "", " ", "", "│", "").Replace(w.Await(`https://.*state=[\w-]+`))
	asked := url.Values{"code": {account}, "state": {regexp.MustCompile(`state=([\w-]{43})`).FindStringSubmatch(screen)[1]}}
	d.Exec("curl", "-sSL", "--retry", "20", "--retry-connrefused", "--retry-delay", "1", "http://localhost:1455/auth/callback?"+asked.Encode()).WantStatus(0)
}

// signIn follows the recipe in docs/agents.md.
func (d desk) signIn(w *windowtest.Window) {
	d.t.Helper()
	switch d.name {
	case "claude":
		w.Enter("egressbox login claude")
		w.Await("Paste code")
		w.Enter("first#state")
	case "codex":
		w.Enter("egressbox login codex")
		d.comeBack(w, "first")
	case "gemini":
		w.Enter("egressbox login gemini")
		w.Await("authorization code")
		w.Enter("first")
		w.Await("Type your message")
		w.Press("/quit")
		w.Await("> /quit")
		w.Await("Exit the cli")
		w.Press("Enter")
	case "opencode":
		w.Enter("egressbox login opencode -- opencode auth login -p openai -m 'ChatGPT Pro/Plus (browser)'")
		d.comeBack(w, "first")
		d.Run("allow", "chatgpt.com", "auth.openai.com").WantStatus(0)
	case "copilot":
		w.Enter("egressbox login copilot")
	}
	if screen := w.Finish(0); !strings.Contains(screen, "its tokens stay outside") {
		d.t.Fatal(screen)
	}
}

func TestOneSignInServesEveryProject(t *testing.T) {
	forAgents(t, "all", func(t *testing.T, d desk) {
		const lifetime = time.Second
		d.SetLifetime(lifetime)
		d.signIn(windowtest.Open(t, d.User))
		time.Sleep(lifetime) // only time ends a token, and a quick agent can finish before that
		d.SetLifetime(time.Hour)
		for _, project := range []string{"~/project", "~/other"} {
			d.Exec("git", "init", "-q", d.Path(project)).WantStatus(0)
			d.User = d.WithDir(project)
			d.WriteFile(project+"/show.sh", "env; cat ~/.c*/auth.json ~/.c*/.credentials.json ~/.gemini/oauth* ~/.copilot/config.json ~/.local/share/*/auth.json; true")
			d.turn("RUN<<sh show.sh>>").WantStdout("egressbox_login_")
			if prompts, accounts := d.Take(); !slices.Equal(accounts, []string{"first"}) || strings.Contains(prompts, modeltest.Secret) {
				t.Errorf("in %s the accounts were %q, and the model saw a token: %t", project, accounts, strings.Contains(prompts, modeltest.Secret))
			}
		}
		if d.Renewals() == 0 && d.name != "copilot" { // whose token does not run out
			t.Error("the login was never renewed")
		}
		d.Exec("grep", "-rl", modeltest.Secret, d.Path("~/.cache")).WantStatus(1)
	})
}

func TestCodexSignsInFromAPlainRun(t *testing.T) {
	forAgents(t, "codex", func(t *testing.T, d desk) {
		w := windowtest.Open(t, d.User)
		w.Enter("egressbox run --preset codex -- codex login")
		d.comeBack(w, "own")
		w.Finish(0)
		d.turn("RUN<<echo hello>>")
		if _, accounts := d.Take(); !slices.Equal(accounts, []string{"own"}) {
			t.Errorf("the accounts were %q", accounts)
		}
	})
}
