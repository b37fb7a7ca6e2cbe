//go:build linux && agents

// Package agents_test runs the real coding agents against a stand-in for their vendors. `make test-agents` installs them.
package agents_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/modeltest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

// An agent is how a user starts one.
type agent struct {
	name string
	// key is the variable for an API key, and oneTurn the command that takes a prompt and asks nothing.
	key     string
	oneTurn []string
	// instructions is the user's own file of them.
	instructions string
	// ready matches its screen once it takes a prompt.
	ready string
}

var agents = []agent{
	{"claude", "ANTHROPIC_API_KEY", []string{"claude", "--allowedTools=Bash,Read", "-p"}, "~/.claude/CLAUDE.md", `Claude Code v.*❯`},
	{"codex", "CODEX_API_KEY", []string{"codex", "exec", "-m", "gpt-5.2", "--disable", "enable_request_compression"}, "~/.codex/AGENTS.md", `gpt-5.2`},
	{"gemini", "GEMINI_API_KEY", []string{"gemini", "--skip-trust", "--yolo", "-p"}, "~/.gemini/GEMINI.md", "Type your message"},
	{"opencode", "ANTHROPIC_API_KEY", []string{"opencode", "run"}, "~/.config/opencode/AGENTS.md", "Ask anything"},
	{"copilot", "COPILOT_GITHUB_TOKEN", []string{"copilot", "--model", modeltest.CopilotModel, "--allow-all", "-p"}, "~/.copilot/copilot-instructions.md", `(?i)gpt-5.mini`},
}

// A desk is an ordinary user with a repository on a disk, the agents, and their vendors.
type desk struct {
	*testnet.User
	*modeltest.Vendor
	t *testing.T
	agent
}

func forAgents(t *testing.T, names string, test func(*testing.T, desk)) {
	for i, each := range agents {
		if names == "all" || strings.Contains(names, each.name) {
			t.Run(each.name, func(t *testing.T) { test(t, newDesk(t, each, []testnet.Backend{testnet.Bwrap, testnet.Builtin}[i%2])) })
		}
	}
}

func newDesk(t *testing.T, a agent, backend testnet.Backend) desk {
	bin := filepath.Join(os.Getenv("EGRESSBOX_TEST_AGENTS"), "node_modules", ".bin")
	if _, err := os.Stat(filepath.Join(bin, a.name)); err != nil {
		testneed.Missing(t, a.name+" is not installed (make test-agents)")
	}
	d := desk{t: t, agent: a, Vendor: &modeltest.Vendor{}}
	d.User = testnet.NewUserOnDisk(t, testnet.Ordinary).WithBackend(backend).WithEnv("PATH="+bin+":"+os.Getenv("PATH"), "SHELL=/bin/bash", "NODE_EXTRA_CA_CERTS="+testnet.CABundle)
	testnet.ClaimHost(t, modeltest.Hosts...).HTTPS(443, d.Vendor)
	d.WriteFile("~/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
	d.Exec("sh", "-ec", "git init -q; echo first >notes; git add notes; git commit -qm first").WantStatus(0)
	return d
}

func (d desk) withKey() desk {
	d.User = d.WithEnv(d.key + "=" + modeltest.Key)
	return d
}

// turn gives the agent a prompt, and wants nothing to be blocked on the way.
func (d desk) turn(prompt string, flags ...string) testnet.Result {
	d.t.Helper()
	return d.Run(d.argsOf(prompt, append(flags, "--fail-on-block")...)...).WantStatus(0).WantStdout(modeltest.Done)
}

func (d desk) argsOf(prompt string, flags ...string) []string {
	return slices.Concat([]string{"run", "--preset", d.name}, flags, []string{"--"}, d.oneTurn, []string{prompt})
}
