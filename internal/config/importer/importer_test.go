//go:build unix

package importer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/printable"
)

const home = "/home/user"

func write(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func importText(t testing.TB, content string, options Options) (Result, error) {
	t.Helper()
	options.File, options.Home = write(t, filepath.Join(t.TempDir(), "settings"), content), home
	if options.system == "" {
		options.system = "linux"
	}
	return Import(options)
}

// flatten gives each key by its dotted name, with its value as compact JSON. The fixed list of protected files is left out.
func flatten(t *testing.T, text string) map[string]string {
	t.Helper()
	standard, err := hujson.Standardize([]byte(text))
	var tree any
	if err != nil || json.Unmarshal(standard, &tree) != nil {
		t.Fatalf("not JSON: %s", text)
	}
	flat := map[string]string{}
	var walk func(string, any)
	walk = func(key string, tree any) {
		if object, ok := tree.(map[string]any); ok {
			for name, member := range object {
				walk(strings.TrimPrefix(key+"."+name, "."), member)
			}
		} else if !strings.HasSuffix(key, "isolation.protected") {
			compact, _ := json.Marshal(tree)
			flat[key] = string(compact)
		}
	}
	walk("", tree)
	return flat
}

func wantResult(t *testing.T, got Result, err error, want string, notes ...string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(flatten(t, want), flatten(t, string(got.Settings))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	said := strings.Join(got.Notes, "\n")
	for _, note := range notes {
		if !strings.Contains(said, note) {
			t.Errorf("%q is missing from:\n%s", note, said)
		}
	}
	if strings.Contains(said+string(got.Settings), "s3cret") {
		t.Errorf("a secret is shown:\n%s\n%s", said, got.Settings)
	}
}

const never = `"approvals.policy": "never"`

var samples = map[string]struct {
	from      config.Peer
	protected string
	want      string
	notes     []string
}{
	"srt.json": {config.SRT, ".mcp.json", `{` + never + `,
		"network": {"allowedDomains": ["example.com", "*.example.org", "db.example.net:5432"], "deniedDomains": ["ads.example.org"]},
		"filesystem": {"allowWrite": ["~/build"], "denyRead": ["~/.ssh", "**/*.pem"], "denyWrite": ["deploy"], "globsMatchExistingOnly": true}}`,
		[]string{"localhost", "engine.sock", "allowLocalBinding", `"/tmp"`, "*.log", "ignoreViolations", "exist when a run starts"}},
	"fence.jsonc": {config.Fence, ".vscode", `{` + never + `, "network.allowedDomains": ["*.example.org", "localhost:5432"],
		"filesystem": {"allowRead": ["~/data"], "allowDevices": ["/dev/dri"], "denyRead": [".env"]},
		"commands.rules": [{"prefix": ["git", "push"], "decision": "deny"}]}`, []string{"command.allow", "not for other programs"}},
	"claude.json": {config.ClaudeCode, ".claude/settings.json", `{"network.allowedDomains": ["example.com", "docs.example.com"], "environment.set.CI": "1",
		"filesystem": {"allowWrite": ["~/notes"], "denyRead": ["**/.env", "/etc/service"], "denyWrite": ["migrations"], "globsMatchExistingOnly": true},
		"commands.rules": [{"prefix": ["curl"], "decision": "deny"}, {"prefix": ["git", "push"], "decision": "ask"}]}`,
		[]string{"SERVICE_TOKEN", "excludedCommands", "WebSearch", "model", "rules for Bash"}},
	"codex.toml": {config.Codex, ".codex", `{"approvals.policy": "untrusted", "environment": {"inherit": "minimal", "set.CI": "1"},
		"network": {"allowedDomains": ["example.com", "*.example.com"], "deniedDomains": ["ads.example.com"]},
		"filesystem": {"allowRead": ["~/data"], "denyRead": ["**/*.env", "~/.aws"], "denyWrite": ["vendor", "~/data"], "globsMatchExistingOnly": true}}`,
		[]string{"model", "profiles look"}},
	"smokescreen.yaml": {config.Smokescreen, "", `{` + never + `, "network.deniedDomains": ["bad.example.net"], "profiles": {
		"billing.network.allowedDomains": ["pay.example.com", "*.cdn.example.com", "time.example.com"],
		"crawler": {"isolation.network": "open", "network.allowedDomains": ["time.example.com"]},
		"default.network.allowedDomains": ["status.example.com", "time.example.com"]}}`, []string{"clients"}},
}

func TestEachToolsFileAsPeopleSaveIt(t *testing.T) {
	for name, c := range samples {
		clean := sample(t, name)
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for form, content := range map[string]string{"clean": clean, "BOM": "\ufeff" + clean, "UTF-16": wide, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n")} {
			t.Run(name+" "+form, func(t *testing.T) {
				got, err := importText(t, content, Options{})
				wantResult(t, got, err, c.want, c.notes...)
				if got.From != c.from || !strings.Contains(string(got.Settings), c.protected) {
					t.Errorf("read as %s's, and gave %s", got.From, got.Settings)
				}
			})
		}
	}
}

func TestImportNeverWidens(t *testing.T) {
	const (
		writes   = `"filesystem": {"allowWrite": ["."]}`
		readOnly = `"isolation.mode": "read-only"`
		offline  = `"isolation.network": "off"`
		globs    = `"filesystem.globsMatchExistingOnly": true`
		fence    = `"command": {"useDefaults": false}`
		codex    = "default_permissions = 'p'\n[permissions.p]\n"
	)
	for _, c := range []struct{ name, content, want, note string }{
		{"no write grant", `{"network": {}}`, never + `,` + readOnly, ""},
		{"a part of the project", `{"filesystem": {"allowWrite": ["src"]}}`, never + `,` + readOnly, "--write PATH"},
		{"writes elsewhere alone", `{"filesystem": {"allowWrite": ["/data"]}}`, never + `, "filesystem": {"allowWrite": ["/data"], "denyWrite": ["."]}`, "working folder"},
		{"home denied", `{"filesystem": {"denyRead": ["/home"], "allowRead": [".", "~/a", "/"], "allowWrite": [".", "~/a/b", "~/c", "../d", "/data"]}}`,
			never + `, "filesystem": {"allowRead": ["~/a"], "allowWrite": ["~/a/b", "/data"]}`, `"~/c": left out, because of`},
		{"home denied, with the project", `{"filesystem": {"denyRead": ["~"]}}`, never + `,` + readOnly + `, "filesystem.denyRead": ["~"]`, "wins over the project"},
		{"an exception to a denial", `{"filesystem": {"denyRead": ["~/a", "!~/a/c"], "allowRead": ["~/a/b"]}}`, never + `,` + readOnly + `, "filesystem.denyRead": ["~/a"]`, "a denial wins"},
		{"odd denials", `{"filesystem": {"denyRead": ["$HOME/.ssh", "$X/a", "**.pem", "keys/a**b", "etc/a[", {"path": "b/*", "literal": true}], "allowWrite": ["."]}}`,
			never + `,` + globs + `, "filesystem.denyRead": ["~/.ssh", "./$X/a", "**/*.pem", "keys", "etc", "b/\\*"]`, `all of "keys"`},
		{"odd grants", `{"filesystem": {"allowWrite": [".", "$HOME/a", "~b", "C:\\c", "/d/*", "", {"path": "/e/**", "literal": true}]}}`, never, "Windows"},
		{"rules that match nothing there", `{` + writes + `, "network": {"allowedDomains": ["*", "*.com", "https://a.test", "10.0.0.0/8", "a-*.b.test"]}}`, never, "a-*.b.test"},
		{"a star that crosses dots", `{` + writes + `, "network": {"allowedDomains": ["*.a.test", "b.test"], "deniedDomains": ["x*.a.test"]}}`,
			never + `, "network": {"allowedDomains": ["b.test"], "deniedDomains": ["x*.a.test"]}`, `"*.a.test": left out, because of`},
		{"a denied path of a host", `{` + writes + `, "network": {"allowedDomains": ["a.test", "b.test"], "deniedDomains": ["https://a.test/upload"]}}`, never + `, "network.allowedDomains": ["b.test"]`, "upload"},
		{"an unreadable denial", `{` + writes + `, "network": {"allowedDomains": ["a.test"], "deniedDomains": ["ads.*"]}}`, never, "ads.*"},
		{"a proxy that filters", `{` + writes + `, "network": {"allowedDomains": ["a.test"], "httpProxyPort": 8080}}`, never, "httpProxyPort"},
		{"a proxy for some hosts", `{` + writes + `, "network": {"allowedDomains": ["a.test", "b.test"], "mitmProxy": {"domains": ["a.test"]}}}`, never + `, "network.allowedDomains": ["b.test"]`, "mitmProxy"},
		{"a parent proxy", `{` + writes + `, "network": {"allowedDomains": ["a.test"], "parentProxy": {"https": "http://p.test:1"}}}`,
			never + `, "network": {"allowedDomains": ["a.test"], "upstreamProxy": "http://p.test:1"}`, ""},
		{"one with a password", `{` + writes + `, "network": {"allowedDomains": ["a.test"], "parentProxy": {"https": "http://u:s3cret@p.test"}}}`, never, "upstreamProxy"},
		{"an unknown key", `{"network": {"allowedDomains": ["a.test"], "allowAllUnixSockets": true, "onlyGet": true}, "filesystem": {"allowWrite": ["."], "_note": "x"}}`, never, "network.onlyGet"},
		{"credentials", `{` + writes + `, "credentials": {"files": [{"path": "~/a", "mode": "mask"}], "envVars": [{"name": "PLAIN", "mode": "deny"}]}}`,
			never + `, "filesystem.denyRead": ["~/a"], "environment.set.PLAIN": ""`, "not masked"},

		{"fence's template", `{` + fence + `, "extends": "code", "network": {"allowedDomains": ["*", "a.test"]}, "filesystem": {"allowWrite": ["."], "denyRead": ["a"]}}`,
			never + `,` + readOnly + `, "filesystem.denyRead": ["a"]`, "fence config show"},
		{"fence's open network", `{` + fence + `,` + writes + `, "network": {"allowedDomains": ["*"]}, "ssh": {"allowedHosts": ["a.test"]}}`,
			never + `, "isolation.network": "open", "network.deniedDomains": ["*:22"]`, "port 22"},
		{"fence's closed loopback", `{` + fence + `,` + writes + `, "network": {"allowLocalOutboundPorts": [80]}}`, never, ""},

		{"a question about a file or a host", `{"permissions": {"ask": ["Edit(./a)", "WebFetch(domain:a.test)"], "allow": ["WebFetch(domain:a.test)"]}}`, `"filesystem.denyWrite": ["a"]`, "so it is denied"},
		{"whole tools", `{"permissions": {"deny": ["Edit", "WebFetch"], "allow": ["Edit(~/a)", "WebFetch(domain:a.test)"]}}`, readOnly, "rules for WebFetch"},
		{"a folder at any depth", `{"permissions": {"deny": ["Read(secrets/**)", "Read(a/b)", "Read(./c)"], "allow": ["Write(~/a)"]}}`, globs + `, "filesystem.denyRead": ["**/secrets", "a/b", "c"]`, ""},
		{"a star in a command", `{"permissions": {"deny": ["Bash(git push * main)"]}}`, `"commands.rules": [{"prefix": ["git", "push"], "decision": "deny"}]`, `every "git push"`},
		{"a star for the program", `{"permissions": {"deny": ["Bash(* --force)"], "allow": ["Bash(git *)"]}}`, `"approvals.policy": "untrusted"`, "asks about every command"},
		{"an exact command", `{"sandbox": {"autoAllowBashIfSandboxed": false}, "permissions": {"allow": ["Bash(make)", "Bash(go test:*)", "Bash(curl -u s3cret)"]}}`,
			`"approvals.policy": "untrusted", "commands.rules": [{"prefix": ["go", "test"], "decision": "allow"}]`, "exact commands"},
		{"more folders, with no sandbox", `{"permissions": {"additionalDirectories": ["../a"], "defaultMode": "dontAsk"}}`, never + `, "filesystem.allowRead": ["../a"]`, ""},

		{"Codex's full access", `sandbox_mode = "danger-full-access"`, ``, "stays on"},
		{"Codex's idle grants", "sandbox_mode = 'read-only'\n[sandbox_workspace_write]\nnetwork_access = true", readOnly + `,` + offline, "sandbox_workspace_write"},
		{"Codex's roots", "sandbox_mode = 'workspace-write'\n[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ['/a', 'b']",
			`"isolation.network": "open", "filesystem": {"allowWrite": ["/a"], "denyWrite": ["/a/.git", "/a/.codex", "/a/.agents"]}`, `"b"`},
		{"Codex's proxy", "sandbox_mode = 'workspace-write'\nfeatures.network_proxy = true\n[sandbox_workspace_write]\nnetwork_access = true", ``, ""},
		{"Codex's trust", "[projects.'/a']\ntrust_level = 'trusted'\n[projects.'/b']\ntrust_level = 'untrusted'",
			readOnly + `,` + offline + `, "projects./a.isolation": {"mode": "workspace-write", "network": "off"}`, "trusts"},
		{"Codex's default profile", "profile = 'a'\nsandbox_mode = 'workspace-write'\n[profiles.a]\nsandbox_mode = 'read-only'", readOnly + `,` + offline, ""},
		{"Codex's filter of variables", "sandbox_mode = 'workspace-write'\n[shell_environment_policy]\ninclude_only = ['A']\nset.B = '1'", offline + `, "environment.inherit": "minimal"`, "include_only"},
		{"Codex's requests that read", codex + "network = {enabled = true, mode = 'limited', domains = {'a.test' = 'allow'}}", readOnly, "network.requests"},
		{"Codex's open network, less a glob", codex + "network = {enabled = true, domains = {'*' = 'allow', 'ads?.a.test' = 'deny'}}", readOnly, "in place of open"},
		{"Codex's narrower entry", codex + "extends = ':workspace'\nfilesystem = {':root' = 'deny', ':workspace_roots' = {'.' = 'read'}}", readOnly + `,` + offline + `, "filesystem.denyWrite": ["."]`, ""},

		{"Smokescreen's one rule", "default: {action: enforce, allowed_domains: [a.test, 10.0.0.1, b.test]}\nglobal_deny_list: [b.test]",
			never + `, "network": {"allowedDomains": ["a.test"], "deniedDomains": ["b.test"]}`, "10.0.0.1"},
		{"Smokescreen's added header", "default: {action: open, mitm_domains: [{domain: a.test, add_headers: {A: s3cret}}], allowed_domains: [a.test]}", never, "in place of open"},
		{"Smokescreen's ranges", "deny_ranges: [203.0.113.0/24]\nallow_ranges: [10.0.0.0/8]", never + `, "network.deniedDomains": ["203.0.113.0/24"]`, "allow_ranges"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := importText(t, c.content, Options{})
			wantResult(t, got, err, "{"+c.want+"}", c.note)
		})
	}
}

func TestSocketsAreGrantedWhereTheyWere(t *testing.T) {
	got, err := importText(t, `{"network": {"allowUnixSockets": ["/run/a"]}, "filesystem": {"allowWrite": ["."]}}`, Options{system: "darwin"})
	wantResult(t, got, err, `{`+never+`, "network.allowUnixSockets": ["/run/a"]}`)
}

func TestAProfileOfCodexReplacesTheDefault(t *testing.T) {
	got, err := importText(t, sample(t, "codex.toml"), Options{Profile: "look"})
	wantResult(t, got, err, `{"isolation": {"mode": "read-only", "network": "off"}, "approvals.policy": "untrusted", "environment": {"inherit": "minimal", "set.CI": "1"}}`, "profiles edit")
	got, err = importText(t, "sandbox_mode = 'danger-full-access'\n[permissions.p]\nextends = ':workspace'", Options{Profile: "p"})
	wantResult(t, got, err, `{"isolation.network": "off"}`)
	for content, want := range map[string]string{sample(t, "codex.toml"): "the file has: look, edit", sample(t, "srt.json"): "Codex's profiles"} {
		if _, err := importText(t, content, Options{Profile: "other"}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAUsersClaudeSettingsStartFromTheirFolder(t *testing.T) {
	folder := t.TempDir()
	file := write(t, filepath.Join(folder, ".claude", "settings.json"), `{"permissions": {"deny": ["Read(/a)"], "allow": ["Edit(/b)"]}}`)
	got, err := Import(Options{File: file, Home: folder})
	wantResult(t, got, err, `{"filesystem": {"denyRead": ["~/.claude/a", "a"], "allowWrite": ["~/.claude/b"]}}`)
}

func TestSmokescreensMainFileBringsItsACL(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "acl.yaml"), "default: {action: open}")
	got, err := Import(Options{File: write(t, filepath.Join(folder, "main.yaml"), "acl_file: acl.yaml\ndeny_addresses: ['203.0.113.7:25']"), Home: home})
	wantResult(t, got, err, `{`+never+`, "isolation.network": "open", "network.deniedDomains": ["203.0.113.7:25"]}`)
}

var refused = map[string]string{
	``:                      "holds no settings",
	`[package]`:             "holds no settings",
	"```\nmodel = 'a'":      "Markdown",
	"model =\u00a0'a'":      "no-break space",
	"model = 'a'\rb = 1":    "line feed",
	`{"name": "a"}`:         "holds no settings",
	`{"presets": ["npm"]}`:  "egressbox's own",
	"{\n\"network\": {,}}":  ":2:",
	"model = 'a'\nmodel2 =": ":2:",
	"services:\n\t- a":      "not tabs",
	"{\"a\": \"\xe9\"}":     "not UTF-8",

	`{"network": {"deniedDomains": "a.test"}}`:                     "network.deniedDomains: expected a list",
	`{"network": {"deniedDomains": [], "deniedDomains": []}}`:      "repeated",
	`{"filesystem": {"denyRead": ["a**b"]}}`:                       "would hide the project",
	`{"permissions": {"deny": ["Read(.env"]}}`:                     "closing bracket",
	`sandbox_mode = "readonly"`:                                    "expected one of",
	"default_permissions = 'p'\npermissions.p.extends = 'p'":       "extends itself",
	"services: [{name: a}, {name: a}]":                             "taken",
	"default: {action: open}\n---\nglobal_deny_list: [a.test]":     "second document",
	`{"network": [` + strings.Repeat("1,", maxValues) + `]}`:       "more than 10000 values",
	"model = " + strings.Repeat("[", 50) + strings.Repeat("]", 50): "32 levels",
}

func TestRefusalsNameTheCause(t *testing.T) {
	for content, want := range refused {
		if _, err := importText(t, content, Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80q: got %v, want %q", content, err, want)
		}
	}
}

func FuzzImport(f *testing.F) {
	for name := range samples {
		f.Add(sample(f, name))
	}
	f.Add(`{"sandbox": {}, "env": {"A": "\u009b\u202e"}, "\u001b\n  x": 1, "permissions": {"deny": ["Read(\u001b)", "Edit(~)", "Bash(/ a)"]}}`)
	f.Fuzz(func(t *testing.T, content string) {
		got, err := importText(t, content, Options{})
		if err != nil && strings.Contains(err.Error(), "the new settings") {
			t.Fatalf("the result is faulty: %v", err)
		}
		for _, line := range append(got.Notes, strings.FieldsFunc(string(got.Settings), func(char rune) bool { return char == '\n' || char == '\t' })...) {
			if printable.Line(line) != line {
				t.Errorf("%q is not safe in a terminal", line)
			}
		}
	})
}
