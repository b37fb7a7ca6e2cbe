package sensitive

import (
	"cmp"
	"testing"
)

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"curl -H 'Authorization: Bearer abcdef123456' x":    "curl -H 'Authorization: Bearer REDACTED' x",
		"postgres://me:hunter2@db/app":                      "postgres://me:REDACTED@db/app",
		"https://example.com/mcp?api_key=abcdef123456&v=1":  "https://example.com/mcp?api_key=REDACTED&v=1",
		"server --token abcdef123456 --port 1":              "server --token REDACTED --port 1",
		"TOKEN=ghp_0123456789abcdefghijABCDEFGHIJ run":      "TOKEN=REDACTED run",
		"echo sk-ant-api03-0123456789abcdefghij":            "echo REDACTED",
		"curl https://hooks.slack.com/services/T0/B0/xyz":   "curl https://hooks.slack.com/REDACTED",
		"grep -q 'password=' && exit 2":                     "",
		"Bash(*token=*)":                                    "",
		"Bearer ${API_TOKEN}":                               "",
		"postgres://me:$PASSWORD@db/app":                    "",
		"const token = request.headers.authorization.value": "",
	} {
		if want == "" {
			want = text
		}
		if got := Redact(text); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestSetting(t *testing.T) {
	for name, want := range map[string]bool{
		"apiKey": true, "--client-secret": true, "experimental_bearer_token": true,
		"bearer_token_env_var": false, "env_key": false, "maxTokens": false, "cli_auth_credentials_store": false, "key": false,
	} {
		if Setting(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}

func TestRedactPaths(t *testing.T) {
	const uuid = "3f2b8c1e-9a4d-4e6f-8b7a-1c2d3e4f5a6b"
	for text, want := range map[string]string{
		"https://a.test/x7Kq2mZp9RtW4vLb/team/,direct":          "https://a.test/REDACTED/team/,direct",
		"//a.test/0123456789abcdef0123456789abcdef/:key":        "//a.test/REDACTED/:key",
		"https://a.test/F/feed/auth/" + uuid + "/npm":           "https://a.test/F/feed/auth/REDACTED/npm",
		"https://a.test/glpat-abcdefghij0123456789":             "https://a.test/REDACTED",
		"https://a.test/org/_packaging/" + uuid + "/npm":        "",
		"https://a.test/CompanyInternalFeed2/npm-proxy-eu1-v2/": "",
		"https://x7Kq2mZp9RtW4vLb/simple":                       "",
	} {
		if got := RedactPaths(text); got != cmp.Or(want, text) {
			t.Errorf("%s became %s", text, got)
		}
	}
}
