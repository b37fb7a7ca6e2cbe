package printable

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONEscapesOnlyWhatActsAndKeepsTheValue(t *testing.T) {
	for text, want := range map[string]string{
		"é 日本":            `"é 日本"`,
		"\x1b[2J\x7f":     `"\u001b[2J\u007f"`,
		"é\\\u009b\u202e": `"é\\\u009b\u202e"`,
		"\U000e0041":      `"\udb40\udc41"`,
	} {
		var out strings.Builder
		if err := json.NewEncoder(JSON(&out)).Encode(text); err != nil || out.String() != want+"\n" {
			t.Errorf("%q is written as %q, want %s: %v", text, out.String(), want, err)
		}
		var read string
		if err := json.Unmarshal([]byte(out.String()), &read); err != nil || read != text {
			t.Errorf("%q is read back as %q: %v", text, read, err)
		}
	}
}
