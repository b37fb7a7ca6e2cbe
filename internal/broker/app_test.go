package broker_test

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/broker/forgetest"
	"github.com/egressbox/egressbox/internal/config"
)

func withApp(t *testing.T) *config.Settings {
	settings := withToken(nil)
	settings.Credentials[0].From = config.SecretSource{GitHubApp: &config.GitHubApp{
		AppID: forgetest.AppID, InstallationID: forgetest.InstallationID,
		PrivateKeyFile: writeFile(t, filepath.Join(t.TempDir(), "key.pem"), string(forgetest.AppKey())),
	}}
	return settings
}

func writable(grant forgetest.Grant) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(grant.Permissions)), func(name string) bool { return grant.Permissions[name] == "read" })
}

func allRevoked(forge *forgetest.Forge) bool {
	return !slices.ContainsFunc(forge.Grants(), func(grant forgetest.Grant) bool { return !grant.Revoked })
}

func TestAppTokensAreReadOnlyUntilAWriteIsApproved(t *testing.T) {
	t.Parallel()
	// The remote upstream/private must not open acme/private.
	forge := forgetest.New(t, "acme/app", "acme/private")
	b := newBench(t, withApp(t), forge)
	b.fails("403", "git", "ls-remote", "https://github.com/acme/private")
	b.cloneAndCommit(appURL)
	b.commitNoise("noise", 2<<20)
	b.fails("was declined", "git", "push")
	if grants := forge.Grants(); len(grants) != 1 || len(writable(grants[0])) != 0 || !slices.Equal(grants[0].Repositories, []string{"app"}) {
		t.Fatalf("before any approval: %+v", grants)
	}

	b.approve(true)
	b.succeeds("git", "push", "origin", "main", "HEAD:topic")
	b.succeeds("git", "push", "origin", ":topic")
	b.succeeds("gh", "issue", "comment", "1", "-R", "acme/app", "--body", "B")
	b.succeeds("gh", "api", "repos/acme/app")
	grants, requests := forge.Grants(), forge.Requests()
	if len(grants) != 3 || !slices.Equal(writable(grants[1]), []string{"contents"}) || !slices.Equal(writable(grants[2]), []string{"issues", "pull_requests"}) {
		t.Errorf("after a push and a comment: %+v", grants)
	}
	if requests[len(requests)-1].Token != grants[0].Token {
		t.Error("a later read did not use the read-only token")
	}
	if forge.Ref("acme/app", "main") != strings.TrimSpace(b.succeeds("git", "rev-parse", "HEAD")) {
		t.Error("the push did not arrive")
	}
	if err := b.Close(); err != nil || !allRevoked(forge) {
		t.Errorf("after Close: %v, %+v", err, forge.Grants())
	}
}

func TestAppTokensAreRenewed(t *testing.T) {
	forge := forgetest.New(t, "acme/app")
	forge.TokenLife = time.Minute
	b := newBench(t, withApp(t), forge)
	response, _ := b.send("GET https://api.github.com/user", "", "Authorization: token "+b.getenv("GH_TOKEN"))
	if err := b.Close(); err != nil || response.StatusCode != http.StatusOK || len(forge.Grants()) != 2 || !allRevoked(forge) {
		t.Errorf("%v, status %d, %+v", err, response.StatusCode, forge.Grants())
	}
}

func TestAppFaultsStopTheLaunch(t *testing.T) {
	for want, spoil := range map[string]func(*config.GitHubApp, *broker.Options, *forgetest.Forge){
		"check appId":          func(app *config.GitHubApp, _ *broker.Options, _ *forgetest.Forge) { app.AppID = "1" },
		"check installationId": func(app *config.GitHubApp, _ *broker.Options, _ *forgetest.Forge) { app.InstallationID = 1 },
		"RSA key": func(app *config.GitHubApp, _ *broker.Options, _ *forgetest.Forge) {
			writeFile(t, app.PrivateKeyFile, "x")
		},
		"owns 0":         func(_ *config.GitHubApp, o *broker.Options, _ *forgetest.Forge) { o.Remotes = nil },
		"not the narrow": func(_ *config.GitHubApp, _ *broker.Options, f *forgetest.Forge) { f.Overgrant = true },
		"is not set": func(_ *config.GitHubApp, o *broker.Options, _ *forgetest.Forge) {
			o.Settings.Credentials = append(o.Settings.Credentials, withToken(nil).Credentials...)
		},
	} {
		forge := forgetest.New(t, "acme/app")
		options := broker.Options{Settings: withApp(t), Remotes: []string{appURL}, Transport: loopbackTo(t, forge)}
		spoil(options.Settings.Credentials[0].From.GitHubApp, &options, forge)
		_, err := broker.New(t.Context(), options)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "credential GH_TOKEN") || !allRevoked(forge) {
			t.Errorf("got %v and %+v, want an error with %q and no live token", err, forge.Grants(), want)
		}
	}
}
