package broker_test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/forgetest"
)

func withApp(t *testing.T) *config.Settings {
	settings := withToken(nil)
	settings.Credentials[0].From = config.SecretSource{GitHubApp: &config.GitHubApp{
		AppID: forgetest.AppID, InstallationID: forgetest.InstallationID,
		PrivateKeyFile: writeFile(t, filepath.Join(t.TempDir(), "key.pem"), string(forgetest.AppKey())),
	}}
	return settings
}

func allRevoked(forge *forgetest.Forge) bool {
	return !slices.ContainsFunc(forge.Grants(), func(grant forgetest.Grant) bool { return !grant.Revoked })
}

func TestAppTokensAreRenewed(t *testing.T) {
	forge := forgetest.New(t, "acme/app")
	forge.TokenLife = time.Minute
	b := newBench(t, withApp(t), forge)
	response, _ := b.send("GET https://api.github.com/repos/acme/app", "", "Authorization: token "+b.placeholder())
	if err := b.Close(); err != nil || response.StatusCode != http.StatusOK || len(forge.Grants()) != 2 || !allRevoked(forge) {
		t.Errorf("%v, status %d, %+v", err, response.StatusCode, forge.Grants())
	}
}

func TestOnlyKnownCallsGetATokenThatCanMoveARef(t *testing.T) {
	const repo, graphql = " https://api.github.com/repos/acme/app/", "POST https://api.github.com/graphql"
	const releases = `{"query":"{repository{release(tagName:$t){id}}}"}`
	forge := forgetest.New(t, "acme/app")
	for _, c := range []struct {
		otherWrite    config.Choice
		mode          config.Mode
		request, body string
		contents      string
	}{
		{config.Allow, "", "POST" + repo + "releases/1/assets", "", "write"},
		{config.Allow, "", "POST" + repo + "releases/1/unknown", "", "read"},
		{config.Allow, "", "POST" + repo + "dispatches/unknown", "", "read"},
		{config.Allow, "", "POST" + repo + "pulls", "", "read"},
		{config.Allow, "", graphql, `{"query":"mutation{markPullRequestReadyForReview{a}}"}`, "write"},
		{config.Allow, "", graphql, `{"query":"mutation{markPullRequestReadyForReview{a} unknown{a}}"}`, "read"},
		{config.Allow, "", "POST " + appURL + "/info/lfs/locks", "{}", "write"},
		{config.Allow, "", "POST " + appURL + "/info/lfs/unknown", "{}", "read"},

		{config.Allow, "", "GET" + repo + "releases/1", "", "write"},
		{config.Allow, "", graphql, releases, "write"},
		{config.Allow, "", graphql, `{"query":"{repository{release(tagName:$t){id}}} #mutation{a}"}`, "read"},
		{config.Allow, "", "GET" + repo + "pulls/1", "", "read"},
		{config.Allow, config.ReadOnly, "GET" + repo + "releases/1", "", "read"},
		{config.Ask, "", "GET" + repo + "releases/1", "", "read"},
		{config.Ask, "", "PATCH" + repo + "releases/1", "{}", "read"},
		{config.Deny, "", graphql, releases, "read"},
	} {
		settings := withApp(t)
		settings.Actions = everything(config.Allow)
		settings.Actions.OtherWrite, settings.Isolation.Mode.Value = c.otherWrite, c.mode
		b := newBench(t, settings, forge)
		b.send(c.request, c.body, "Authorization: token "+b.placeholder())
		requests, grants := forge.Requests(), forge.Grants()
		used := slices.IndexFunc(grants, func(grant forgetest.Grant) bool { return grant.Token == requests[len(requests)-1].Token })
		if used < 0 || grants[used].Permissions["contents"] != c.contents {
			t.Errorf("%+v went with token %d of %+v", c, used, grants)
		}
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
		options := broker.Options{Settings: withApp(t), Remotes: []string{appURL}, Transport: loopbackTo(t, forge), Notify: func(string) {}}
		spoil(options.Settings.Credentials[0].From.GitHubApp, &options, forge)
		_, err := broker.New(t.Context(), options)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "credential GH_TOKEN") || !allRevoked(forge) {
			t.Errorf("got %v and %+v, want an error with %q and no live token", err, forge.Grants(), want)
		}
	}
}
