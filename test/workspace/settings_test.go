//go:build linux

package workspace

import (
	"encoding/json"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	u := testnet.NewParallelUser(t)
	project := u.WithDir(u.Mkdir("~/Mes Projets/été [1]"))
	u.WriteFile("~/Mes Projets/été [1]/clé privée", secret)
	u.WriteFile("~/mes données/table", "text")
	u.WriteFile("~/dot files/réglages.json", "\uFEFF// mine\r\n{\r\n\t\"filesystem\": { /* both */\r\n\t\t\"allowRead\": [\"~/mes données/\",],\r\n\t\t\"denyRead\": [\"clé privée\",],\r\n\t},\r\n}\r\n")
	u.Symlink("../../dot files/réglages.json", u.SettingsFile)
	wantEqual(t, "standard error", inside(project, `grep text ~/"mes données/table"; refused grep . "clé privée"; put new`).Stderr, "")

	u.WriteSettings("")
	inside(project, `grep -q . "clé privée"; refused ls ~/"mes données"`)
	u.WriteSettings("{\n\"filesystem\": {\"denyread\": []}}")
	u.Run("run", "--", "true").WantStatus(125).WantStderr("sandbox.json:2", "denyRead")
}

func TestPrecedence(t *testing.T) {
	u := testnet.NewParallelUser(t).WithAdminSettings(`{"environment": {"set": {"A": "admin", "B": "admin"}}}`)
	u.WriteSettings(`{
		"environment": {"set": {"B": "user", "C": "user"}},
		"projects": {"~/project": {"environment": {"set": {"C": "project", "D": "project"}}}},
		"profiles": {
			"chosen": {"environment": {"set": {"D": "profile", "E": "profile"}}, "isolation": {"mode": "read-only"}},
			"other": {"environment": {"set": {"A": "other"}}}
		}
	}`)
	inside(u.WithEnv("EGRESSBOX_PROFILE=other", "EGRESSBOX_SANDBOX=workspace-write"),
		`same "$A $B $C $D $E" "admin user project profile flag"; put new`, "--profile", "chosen", "--env", "E=flag")
	u.Run("run", "--profile", "chosn", "--", "true").WantStatus(125).WantStderr("chosen")
}

func TestRepositoryOnlyTightens(t *testing.T) {
	u := testnet.NewParallelUser(t)
	testneed.Program(t, "curl", "curl")
	granted, denied := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	u.WriteFile(".env", secret)
	u.WriteFile("~/wanted", "text")
	u.WriteFile(".egressbox/sandbox.json", `{
		"network": {"allowedDomains": ["`+granted.Name+`"], "deniedDomains": ["`+denied.Name+`"]},
		"filesystem": {"allowRead": ["~/wanted"], "denyRead": [".env"]}
	}`)
	const held = `refused grep . .env; refused curl -f http://`
	inside(u, held+denied.Name+`; refused cat ~/wanted; refused curl -f http://`+granted.Name, "--allow", denied.Name).
		WantStderr("can only tighten", "network.allowedDomains (line 2)", "filesystem.allowRead (line 3)")
	granted.WantUntouched()
	inside(u.WithEnv("EGRESSBOX_TRUST_PROJECT_CONFIG=1"), held+denied.Name+`; cat ~/wanted; curl -fsS http://`+granted.Name).WantStdout(testnet.Greeting)
	denied.WantUntouched()
}

func TestAdministratorHoldsOverFlags(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	listed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	u := testnet.NewParallelUser(t).WithAdminSettings(`{
		"network": {"strictAllowlist": true, "allowedDomains": ["` + listed.Name + `"]},
		"filesystem": {"denyRead": ["~/.aws"]}
	}`)
	u.WriteFile("~/.aws/credentials", secret)
	u.WriteFile("~/own.json", `{"network": {"strictAllowlist": false}}`)
	inside(u, `refused grep . ~/.aws/credentials; curl -fsS http://`+listed.Name+`; refused curl -f http://`+other.Name,
		"--config", "~/own.json", "--read", "~/.aws", "--allow", other.Name, "--network", "open").WantStdout(testnet.Greeting).WantStderr("strictAllowlist")
	other.WantUntouched()
	for _, flag := range []string{"--sandbox=full-access", "--backend=app"} {
		u.Run("run", flag, "--", "true").WantStatus(125).WantStderr("/etc/egressbox/sandbox.json:2")
	}
}

func TestConfigCommands(t *testing.T) {
	u := testnet.NewParallelUser(t)
	wantEqual(t, "the path", u.Run("config", "path").WantStatus(0).Stdout, u.SettingsFile+"\n")
	u.WriteSettings(`{
		"network": {"allowedDomains": ["api.example.com"],
			"deniedDomains": ["*.example.com"]},
		"approvals": {"webhook": {"url": "http://hooks.example.org/` + secret + `"}},
		"environment": {"set": {"KEY": "` + secret + `"}}
	}`)
	u.Run("config", "check").WantStatus(0).WantAbsent(secret).
		WantStderr("sandbox.json:2: the allow rule api.example.com has no effect", "sandbox.json:4: the webhook is plain http")
	for _, safe := range []string{"http://localhost:9000/", "http://[::1]:9000/", "https://hooks.example.org/"} {
		u.Run("config", "check", "--webhook", safe).WantStatus(0).WantAbsent("plain http")
	}
	u.Run("config", "show", "--preset", "cargo").WantStatus(0).WantAbsent(secret).
		WantStdout("*.example.com", "sandbox.json:3", "static.crates.io", u.Path("~/.cargo/registry"), "preset cargo")
	for _, args := range [][]string{{"config", "show", "--json"}, {"config", "schema"}} {
		if got := u.Run(args...).WantStatus(0).WantAbsent(secret).WantStdout("deniedDomains"); !json.Valid([]byte(got.Stdout)) {
			t.Errorf("not JSON: %v", got)
		}
	}

	u.WriteSettings(`{"profiles": {"unused": {"presets": ["pipy"]}}}`)
	u.Run("config", "check").WantStatus(125).WantStderr("sandbox.json:1", "pypi")
	u.Run("config", "path").WantStatus(0)
}

func TestDryRunShowsThePlanAndChangesNothing(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/data/table", "")
	u.WriteFile(".env", "")
	u.WriteSettings(`{"filesystem": {"denyRead": [".env", "later"]}}`)
	before := listing(t, u)
	u.WithEnv("API_TOKEN="+secret, "PLAIN="+secret).Run("run", "--dry-run", "--allow", "example.com", "--read", "~/data", "--", "touch", "ran").
		WantStatus(0).WantAbsent(secret).WantStdout("touch ran", "example.com (--allow)", u.Path("~/data"), u.Path(".env"), u.Path("later"), "PLAIN", "API_TOKEN")
	wantEqual(t, "home", listing(t, u), before)
}

func TestAgentPresetKeepsItsStateApart(t *testing.T) {
	u := testnet.NewParallelUser(t).WithEnv("ANTHROPIC_API_KEY=for-the-agent", "OPENAI_API_KEY="+secret)
	testneed.Program(t, "curl", "curl")
	testnet.ClaimHost(t, "api.anthropic.com").Web()
	other := testnet.ClaimHost(t, "api.openai.com").Web()
	u.WriteFile("~/.claude/history.jsonl", secret)
	u.WriteFile(".mcp.json", "{}")
	inside(u, `
		env; curl -fsS https://api.anthropic.com; refused curl -f https://api.openai.com
		refused put .mcp.json; refused cat ~/.claude/history.jsonl; put "$CLAUDE_CONFIG_DIR/history.jsonl"`, "--preset", "claude").WantStdout(testnet.Greeting, "for-the-agent")
	other.WantUntouched()
	inside(u, `same "$(cat ~/.claude/history.jsonl)" changed`, "--preset", "claude")
	wantEqual(t, "the host's history", u.ReadFile("~/.claude/history.jsonl"), secret)
}
