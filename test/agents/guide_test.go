//go:build linux && agents

package agents_test

import (
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/guidetest"
	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

func TestTheGuidesAgent(t *testing.T) {
	forAgents(t, "claude", func(t *testing.T, d desk) {
		d.trustProject()
		d.WriteFile("~/.claude/settings.json", `{"permissions": {"defaultMode": "default", "allow": ["Bash"]}}`)
		guide, w := guidetest.Read(t, guidetest.Guide, d.Home), windowtest.Open(t, d.User)
		w.Enter(guide.Take("egressbox login").Text)
		w.Await("Paste code")
		w.Enter("first#state")
		w.Finish(0)
		w.Enter(guide.Take("egressbox run --preset claude").Text)
		d.prompt(w, "RUN<<git commit --allow-empty -qm guided>>")
		w.Await(modeltest.Done)
		d.quit(w)
		d.Exec("git", "log").WantStdout("guided")
	})
}
