package toolsettings

import (
	"encoding/json"

	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

// A hookGroup is in the form that Claude Code brought in, and the others took up.
type hookGroup struct {
	Matcher string `json:"matcher"`
	Hooks   []hook `json:"hooks"`
}

type hook struct {
	Type    string `json:"type"`
	Command string `json:"command"`
	Timeout int    `json:"timeout"`
}

func gateHook(tools string, timeout int) json.RawMessage {
	return seed.JSON(hookGroup{tools, []hook{{"command", gatehook.ShellCommand, timeout}}})
}

func blocksHook(tools, event string, timeout int) json.RawMessage {
	return seed.JSON(hookGroup{tools, []hook{{"command", gatehook.AfterCommand + event, timeout}}})
}

// checkHooksAreOn takes the value that switches an agent's hooks off.
func (f agentFolder) checkHooksAreOn(settings seed.Object, off bool, path ...string) {
	if string(settings.Get(path...)) == string(seed.JSON(off)) {
		f.notice("your settings switch %s's hooks off, so its shell commands do not pass the command gate", f.preset)
	}
}
