package earlyrun

import (
	"strings"
	"testing"
)

func TestGuess(t *testing.T) {
	for _, c := range []struct{ args, variable, want string }{
		{"run true", "", "auto"},
		{"run true", "builtin", "builtin"},
		{"run --backend bwrap -- true", "builtin", "bwrap"},
		{"run -q --backend=builtin true", "", "builtin"},
		{"run -- tool --backend app --pass-fd", "", "auto"},
		{"run --backend", "", "auto"},
		{"run --pass-fd 3 true", "", ""},
		{"run --pass-fd=3 true", "", ""},
		{"run --dry-run true", "", ""},
		{"run", "", ""},
		{"log --follow", "builtin", ""},
	} {
		if got, isRun := guess(strings.Fields(c.args), c.variable); got != c.want || isRun != (c.want != "") {
			t.Errorf("%q with %q: got %q, %v; want %q", c.args, c.variable, got, isRun, c.want)
		}
	}
}
