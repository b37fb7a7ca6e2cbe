//go:build linux

package sdk_test

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// recipe returns a page's first block in a language.
func recipe(t *testing.T, page, language string) string {
	t.Helper()
	found := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(read(t, "../../docs/"+page))
	if found == nil {
		t.Fatalf("%s has no block of %s", page, language)
	}
	return found[1]
}

// tryRecipe saves one host and denies another. Both recipes take shell strings, and print a line of JSON for each.
func tryRecipe(t *testing.T, u *testnet.User, interpreter, script string) {
	t.Helper()
	saved, denied := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	fetch := "curl -fsS https://" + saved.Name
	app := u.Launch(u.Command(interpreter, script, fetch+" >/tmp/page", "cat /tmp/page", "curl -fsS https://"+denied.Name))
	for _, step := range [][2]string{{saved.Name, "save\n"}, {denied.Name, "deny\n"}} {
		app.WaitFor(step[0])
		_, err := io.WriteString(app.Stdin, step[1])
		must(t, err)
	}
	greeting := strings.TrimSpace(testnet.Greeting)
	app.Wait().WantStatus(0).WantStdout(greeting, denied.Name+":443 (declined)")
	denied.WantUntouched()
	if settings := u.ReadFile(u.SettingsFile); !strings.Contains(settings, saved.Name) || strings.Contains(settings, denied.Name) {
		t.Errorf("want only %s saved:\n%s", saved.Name, settings)
	}
	u.Exec(interpreter, script, fetch).WantStatus(0).WantStdout(greeting).WantAbsent("Allow")
	u.Run("ps", "--json").WantStatus(0).WantStdout("[]")
}

func TestTheNodeRecipe(t *testing.T) {
	t.Parallel()
	script := recipe(t, "node.md", "js")
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		installClient(t, u)
		tryRecipe(t, u, "node", u.WriteFile("~/app/host.mjs", script))
	})
}

func TestThePythonRecipe(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "python3", "python3")
	script := recipe(t, "reports.md", "python")
	if lines := strings.Count(script, "\n"); lines > 25 {
		t.Errorf("it has grown to %d lines", lines)
	}
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		tryRecipe(t, u, "python3", u.WriteFile("~/host.py", script))
	})
}
