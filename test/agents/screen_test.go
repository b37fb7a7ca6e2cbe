//go:build linux && agents

package agents_test

import (
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

// trustProject answers on the host what each agent asks about a new folder.
func (d desk) trustProject() {
	d.WriteFile("~/.claude.json", `{"hasCompletedOnboarding": true, "projects": {"`+d.Project+`": {"hasTrustDialogAccepted": true}}}`)
	d.WriteFile("~/.codex/config.toml", "model = 'gpt-5.2'\nfeatures.enable_request_compression = false\n[projects.'"+d.Project+"']\ntrust_level = 'trusted'\n")
	d.WriteFile("~/.gemini/trustedFolders.json", `{"`+d.Project+`": "TRUST_FOLDER"}`)
	d.WriteFile("~/.copilot/config.json", `{"trustedFolders": ["`+d.Project+`"]}`)
	d.WriteFile("~/.copilot/settings.json", `{"model": "`+modeltest.CopilotModel+`"}`)
}

// launch starts the agent's full screen, and gives it a prompt.
func (d desk) launch(w *windowtest.Window, prompt string) {
	d.t.Helper()
	w.Enter("egressbox run --preset " + d.name + " -- " + d.name)
	d.prompt(w, prompt)
}

// prompt waits for the agent's screen, and sends a prompt.
func (d desk) prompt(w *windowtest.Window, prompt string) {
	d.t.Helper()
	w.Await(d.ready)
	w.Press("-l", prompt)
	w.Await(prompt[len(prompt)-5:])
	// Keys that come at once count as pasted, and then Enter only ends the line.
	testkit.Eventually(d.t, "the prompt is sent", func() bool {
		if d.HasPrompts() {
			return true
		}
		w.Press("Enter")
		time.Sleep(500 * time.Millisecond)
		return false
	})
}

func (d desk) quit(w *windowtest.Window) {
	d.t.Helper()
	testkit.Eventually(d.t, "the agent ends", func() bool {
		if screen := w.Control("capture-pane", "-p"); strings.Contains(screen, "[outside 0]") || strings.Contains(screen, "[outside 130]") {
			return true
		}
		w.Press("C-c")
		time.Sleep(300 * time.Millisecond)
		return false
	})
	w.Press("C-u")
	w.Enter("clear")
	w.Finish(0)
	d.Take()
}

func TestAFreshLaunchAsksNothing(t *testing.T) {
	forAgents(t, "all", func(t *testing.T, d desk) {
		d.trustProject()
		w := windowtest.Open(t, d.User)
		d.signIn(w)
		d.launch(w, "say hello")
		w.Await(modeltest.Done)
		d.quit(w)
		for line := range strings.Lines(d.Run("log", "--blocked", "--json").WantStatus(0).Stdout) {
			if !strings.Contains(line, "start-up traffic") {
				t.Error(line)
			}
		}
	})
}

func TestDontAskAgainIsRemembered(t *testing.T) {
	forAgents(t, "claude", func(t *testing.T, d desk) {
		d.trustProject()
		const hosts = `{"permissions": {"defaultMode": "default"}}`
		d.WriteFile(".claude/settings.local.json", hosts)
		w := windowtest.Open(t, d.User)
		d.signIn(w)
		d.launch(w, "RUN<<npm config get fund>>")
		w.Await(`2\. Yes, and don.t ask again`)
		// Claude drops a key that comes right after its question.
		testkit.Eventually(t, "the question is answered", func() bool {
			w.Press("2")
			return !strings.Contains(w.Control("capture-pane", "-p"), "Do you want to proceed?")
		})
		w.Await(modeltest.Done)
		d.quit(w)
		d.launch(w, "RUN<<npm config get fund>>")
		w.Await(modeltest.Done)
		if got := d.ReadFile(".claude/settings.local.json"); got != hosts {
			t.Errorf("the host's file is now %s", got)
		}
	})
}

func TestTheGatesQuestionShowsOverTheAgentsScreen(t *testing.T) {
	forAgents(t, "codex", func(t *testing.T, d desk) {
		d.trustProject()
		d.Mkdir("build")
		w := windowtest.Open(t, d.User)
		d.signIn(w)
		d.launch(w, "RUN<<find build -delete>>")
		w.AwaitCard("find build -delete")
		w.Press("n")
		w.Await(modeltest.Done)
		if prompts, _ := d.Take(); !d.Exists("build") || !strings.Contains(prompts, "declined") {
			t.Error("the command was not refused")
		}
	})
}
