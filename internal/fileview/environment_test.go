package fileview

import (
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
)

func TestSafeEnvironment(t *testing.T) {
	token := "ghp_" + strings.Repeat("a1", 18)
	for want, pairs := range map[bool][]string{
		true: {
			"PATH=/bin", "PWD=/x", "GIT_AUTHOR_NAME=x", "KEYBOARD=us", "TOKENIZERS_PARALLELISM=yes", "MAX_TOKENS=4096", "USE_AUTH=true",
			"GOPROXY=https://mirror.example.com", "REPO=ssh://git@example.com/a@b:c", "COMMIT=" + strings.Repeat("a1", 20), "NAME=sk-learn",
		},
		false: {
			"GH_TOKEN=x", "AWS_SECRET_ACCESS_KEY=x", "PGPASSWORD=1234", "MYSQL_PWD=x", "OPENAI_API_KEY=x", "NPM_CONFIG__AUTHTOKEN=x", "DB_PASS2=x",
			"DATABASE_URL=postgres://u:p@db/x", "MIRRORS=https://a.example.com,https://u:p@b.example.com", "REMOTE=https://" + token + "@example.com",
			"X=" + token, "ARGS=--key=" + token, "PEM=-----BEGIN PRIVATE KEY-----", "CONN=Server=x;Password=y",
			"https_proxy=http://p", "ALL_PROXY=x", "NPM_CONFIG_PROXY=x", "EGRESSBOX_WEBHOOK_SECRET=x", "SSH_AUTH_SOCK=/x",
		},
	} {
		for _, pair := range pairs {
			if env, _ := Environment(&config.Settings{}, []string{pair}); slices.Contains(env, pair) != want {
				t.Errorf("%s: got %q", pair, env)
			}
		}
	}
}

func TestPassSetAndMinimal(t *testing.T) {
	settings := &config.Settings{
		Environment: config.Environment{
			Inherit: config.InheritMinimal,
			Pass:    []string{"GH_TOKEN", "MY_*", "HTTP_PROXY", "EGRESSBOX_WEBHOOK_SECRET", "SOURCE"},
			Set:     map[string]string{"LANG": "C"},
		},
		Credentials: []config.Credential{{Env: "API", From: config.SecretSource{Env: "SOURCE"}}},
	}
	env, _ := Environment(settings, []string{"PATH=/bin", "LANG=de", "EDITOR=vi", "RUSTUP_HOME=/r", "GH_TOKEN=t", "MY_A=1", "HTTP_PROXY=p", "EGRESSBOX_WEBHOOK_SECRET=s", "SOURCE=s"})
	if want := []string{"GH_TOKEN=t", "LANG=C", "MY_A=1", "PATH=/bin", "RUSTUP_HOME=/r"}; !slices.Equal(env, want) {
		t.Errorf("got %q, want %q", env, want)
	}
}

func TestGitSettingsAreDroppedTogether(t *testing.T) {
	for value, kept := range map[string]bool{"plain": true, "Authorization: Bearer x": false} {
		env, _ := Environment(&config.Settings{}, []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=" + value})
		if slices.Contains(env, "GIT_CONFIG_COUNT=1") != kept {
			t.Errorf("%s: got %q", value, env)
		}
	}
}
