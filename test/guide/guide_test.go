//go:build linux

// Package guide_test follows docs/guide.md as a new user would. The .deb is installed in test/dist,
// and the real agent runs in test/agents.
package guide_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/guidetest"
	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A reader has a page open, and a shell in the project ~/shop.
type reader struct {
	*testnet.User
	*guidetest.Page
	t *testing.T
}

func newReader(t *testing.T, page string) *reader {
	testneed.Program(t, "curl", "curl")
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	return &reader{User: u.WithDir(u.Mkdir("~/shop")), Page: guidetest.Read(t, page, u.Home), t: t}
}

// follow runs a step, and wants all of its output to be as shown, if any is.
func (r *reader) follow(prefix string, status int) testnet.Result {
	r.t.Helper()
	step := r.Take(prefix)
	result := r.Exec("bash", "-c", step.Text).WantStatus(status)
	if step.Output != "" && result.Stdout+result.Stderr != step.Output {
		r.t.Errorf("the page shows\n%s\nbut it was %s", step.Output, result)
	}
	return result
}

var countdown = regexp.MustCompile(`denied in \d+s`)

// answer wants the screen to be exactly as shown, and then presses a key.
func (r *reader) answer(host *testnet.Host, key string) {
	r.t.Helper()
	step, w := r.Take("egressbox run -- curl"), windowtest.Open(r.t, r.User)
	w.Enter(step.Text)
	_, screen, _ := strings.Cut(w.AwaitCard(host.Address(443)), "\n")
	plain := func(text string) string {
		return countdown.ReplaceAllString(regexp.MustCompile(`(?m) +$`).ReplaceAllString(strings.TrimSpace(text), ""), "")
	}
	if plain(screen) != plain(step.Output) {
		r.t.Errorf("the page shows\n%s\nbut the terminal\n%s", step.Output, screen)
	}
	host.WantUntouched()
	w.Press(key)
	if screen := w.Finish(0); !strings.Contains(screen, strings.TrimSpace(testnet.Greeting)) {
		r.t.Errorf("curl did not get its page:\n%s", screen)
	}
}

func TestTheGuideIsShort(t *testing.T) {
	content, err := os.ReadFile(guidetest.Guide)
	must(t, err)
	if words := len(strings.Fields(string(content))); words > 1200 {
		t.Errorf("it has grown to %d words", words)
	}
}

func TestTheReadmesQuestion(t *testing.T) {
	newReader(t, "../../README.md").answer(testnet.ClaimHost(t, "example.com").Web(), "y")
}

func TestTheGuide(t *testing.T) {
	r := newReader(t, guidetest.Guide)
	r.install()
	r.runAgent()
	r.saveRules()
	r.restrictJob()
	r.wrapServer()
	r.WantAllTaken()
}

// install puts the installed copy first on PATH. With no Go, make installs the binary that is already built.
func (r *reader) install() {
	testneed.Program(r.t, "make", "make")
	r.Take("sudo apt-get install") // TestTheGuidesPackage runs it, in test/dist.
	for _, folder := range []string{"docs", "packaging"} {
		must(r.t, os.CopyFS(r.Path("~/checkout/"+folder), os.DirFS("../../"+folder)))
	}
	for _, source := range []string{"../../Makefile", "../../README.md"} {
		r.copy(source, "~/checkout/"+filepath.Base(source))
	}
	r.copy(testnet.Binary(r.t), "~/checkout/bin/egressbox")
	r.WithDir("~/checkout").WithEnv("GO=absent").Exec("bash", "-c", r.Take("make install").Text).WantStatus(0)
	r.User = r.WithEnv("PATH=" + r.Path("~/.local/bin") + ":" + os.Getenv("PATH"))
	r.Exec("bash", "-c", "command -v egressbox").WantStdout(r.Path("~/.local/bin/egressbox"))
	r.follow("egressbox doctor", 0)
}

func (r *reader) copy(source, target string) {
	content, err := os.ReadFile(source)
	must(r.t, err)
	r.WriteFile(target, string(content))
}

// standInAgent signs in, calls the model and commits, with Claude Code's files and routes.
const standInAgent = `#!/bin/sh -e
login=~/.claude/.credentials.json
if [ $# -gt 0 ]; then
	printf '{"claudeAiOauth": %s}' "$(curl -fsS --json '{"code": "dev"}' https://platform.claude.com/v1/oauth/token)" >$login
	exit
fi
token=$(sed -n 's/.*"access_token": *"\([^"]*\).*/\1/p' $login)
curl -fsS -o /dev/null -H "Authorization: Bearer $token" -d {} https://api.anthropic.com/v1/messages
cat $login
test ! -e ~/.ssh/id_ed25519
test ! -e ~/checkout
echo work >notes
git add notes
git commit -qm 'from the agent'
`

func (r *reader) runAgent() {
	testneed.Program(r.t, "git", "git")
	testnet.ClaimHost(r.t, modeltest.Hosts...).HTTPS(443, &modeltest.Vendor{})
	r.WriteFile("~/.local/bin/claude", standInAgent)
	r.WriteFile("~/.ssh/id_ed25519", "a key")
	r.WriteFile("~/.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n")
	r.Exec("git", "init", "-q").WantStatus(0)
	r.follow("egressbox login", 0).WantStderr("tokens stay outside")
	r.follow("egressbox run --preset claude", 0).WantStdout("egressbox_login_").WantAbsent(modeltest.Secret)
	r.Exec("git", "log").WantStdout("from the agent")
}

func (r *reader) saveRules() {
	host := testnet.ClaimHost(r.t, "example.com", "www.example.net", "example.org").Web()
	fetch := func(name string) testnet.Result { return r.Run("run", "--", "curl", "-fsS", "https://"+name) }
	r.answer(host, "s")
	r.follow("cat ~/.config", 0)
	fetch("example.com").WantStatus(0)
	r.follow("egressbox allow", 0)
	r.follow("egressbox deny", 0)
	r.follow("egressbox forget", 0)
	r.follow("egressbox explain", 1)
	fetch("www.example.net").WantStatus(0)
	fetch("example.com").WantFailure().WantStderr("not_listed")
}

func (r *reader) restrictJob() {
	needed, other := testnet.ClaimHost(r.t, "packages.example.com").Web(), testnet.ClaimHost(r.t, "tracker.example.com").Web()
	makefile := "test:\n\tcurl -fsS -o /dev/null https://" + needed.Name + "\n"
	r.WriteFile("~/shop/Makefile", makefile)
	r.follow("egressbox run --name build", 0)
	r.follow("egressbox log", 0)

	runner := testnet.NewUser(r.t, testnet.Ordinary)
	runner = runner.WithEnv("RUNNER_TEMP="+runner.Mkdir("~/temp"), "GITHUB_STEP_SUMMARY="+runner.Path("~/summary"))
	runner.WriteFile("ci-sandbox.json", r.ReadFile("~/shop/ci-sandbox.json"))
	job := r.Take("trap").Text + "\n" + r.Take("egressbox run --config").Text
	runner.WriteFile("Makefile", makefile)
	runner.Exec("bash", "-ec", job).WantStatus(0)
	runner.WriteFile("Makefile", makefile+"\tcurl -s https://"+other.Name+" || true\n")
	runner.Exec("bash", "-ec", job).WantStatus(123).WantStderr(r.Take("egressbox: blocked").Text)
	runner.Exec("cat", runner.Path("~/summary")).WantStdout(needed.Name, other.Name)
	other.WantUntouched()
}

func (r *reader) wrapServer() {
	testneed.Program(r.t, "node", "nodejs")
	var settings struct {
		Servers map[string]struct {
			Command string
			Args    []string
		} `json:"mcpServers"`
	}
	must(r.t, json.Unmarshal([]byte(r.Take(`{"mcpServers"`).Text), &settings))
	testnet.ClaimHost(r.t, "api.example.com").Web()
	r.WriteFile("~/tickets-mcp/server.js", `process.stdin.on("data", async (request) =>
		console.log(request + process.env.TICKETS_TOKEN, await (await fetch("http://api.example.com")).text()))`)
	server := settings.Servers["tickets"]
	r.WithEnv("TICKETS_TOKEN=token").WithStdin("request ").Exec(server.Command, server.Args...).
		WantStatus(0).WantStdout("request token " + testnet.Greeting)
}
