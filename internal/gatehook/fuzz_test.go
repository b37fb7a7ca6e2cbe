package gatehook

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func FuzzOnlyTheGateAllowsACommand(f *testing.F) {
	for _, event := range []string{`{"tool_name": "Bash", "tool_input": {"command": "ls"}}`, `{"tool_name": "Monitor"}`, `{"tool_input": []}`, askForBlocks} {
		f.Add(event)
	}
	f.Fuzz(func(t *testing.T, event string) {
		wasAsked := false
		gate := Gate{Blocks: func() string { return "" }, Judge: func(context.Context, string) error {
			wasAsked = true
			return errors.New("refused")
		}}
		if gate.answer(t.Context(), strings.NewReader(event)) != allowed {
			return
		}
		var named struct {
			Tool string `json:"tool_name"`
		}
		if err := json.Unmarshal([]byte(event), &named); err != nil || wasAsked || named.Tool != "Monitor" {
			t.Errorf("%q was allowed", event)
		}
	})
}
