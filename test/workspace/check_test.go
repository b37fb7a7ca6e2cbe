//go:build linux

package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestCheckRefusesWhatRunRefuses(t *testing.T) {
	u := testnet.NewParallelUser(t)
	u.WriteFile("~/not-a-key", "text")
	const credential = `"credentials": [{"env": "A", "hosts": ["a.test"], "from": `
	for settings, want := range map[string]string{
		`"filesystem": {"denyRead": ["*.pem"]}`:                                                            "globsMatchExistingOnly",
		`"filesystem": {"denyRead": ["~"]}`:                                                                "is hidden by",
		`"isolation": {"backend": "app", "mode": "read-only"}`:                                             "cannot enforce",
		`"isolation": {"backend": "seatbelt"}`:                                                             "seatbelt",
		`"network": {"publish": [7391]}`:                                                                   "belongs to egressbox serve",
		`"approvals": {"reviewer": "auto_review", "reviewerCommand": ["absent-program"]}`:                  "absent-program",
		`"approvals": {"webhook": {"url": "http://localhost:9", "secretFile": "~/absent"}}`:                "secretFile",
		credential + `{"file": "~/absent"}}]`:                                                              "credential A",
		credential + `{"command": ["absent-program"]}}]`:                                                   "absent-program",
		credential + `{"githubApp": {"appId": 1, "installationId": 1, "privateKeyFile": "~/not-a-key"}}}]`: "RSA key",
	} {
		u.WriteSettings("{" + settings + "}")
		u.Run("run", "--", "true").WantStatus(125).WantStderr(want)
		u.Run("config", "check").WantStatus(125).WantStderr(want)
		u.WriteSettings(`{"profiles": {"p": {` + settings + `}}}`)
		u.Run("config", "check").WantStatus(125).WantStderr(`with the profile "p"`, want)
	}

	u.WriteSettings(`{"filesystem": {"denyRead": ["*.pem"], "globsMatchExistingOnly": true}, "credentials": [
		{"env": "A", "hosts": ["a.test"], "from": {"env": "UNSET"}}, {"env": "B", "hosts": ["a.test"], "from": {"command": ["touch", "` + u.Path("~/ran") + `"]}}]}`)
	before := listing(t, u)
	u.Run("config", "check").WantStatus(0).WantStderr("would not start", "UNSET")
	wantEqual(t, "home", listing(t, u), before)
}

func TestCheckListsAllFaultsWhereverItIsRun(t *testing.T) {
	u := testnet.NewParallelUser(t)
	other := u.Mkdir("~/other")
	u.WriteSettings(`{"presets": ["pipy"], "filesystem": {"denyRead": ["*.pem", "*.key"]}, "projects": {"~/other": {"filesystem": {"denyWrite": ["*.lock"]}}}}`)
	u.Run("config", "check").WantStatus(125).WantStderr("pipy", u.Path("*.pem"), u.Path("*.key"), other+"/*.lock")
	u.WithDir(filepath.Dir(other)).Run("config", "check").WantStatus(125).WantStderr("pipy", "*.pem", "*.key", other+"/*.lock")

	u.WriteSettings(`{"filesystem": {"allowWrite": ["~/other"], "denyRead": ["~/other/*.pem", "."]}}`)
	u.Run("config", "check").WantStatus(125).WantStderr("2 faults", "*.pem", "is hidden by")
}

func TestImportedSettingsPassTheCheckAndHold(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	u := testnet.NewParallelUser(t)
	samples, _ := filepath.Glob("../../internal/config/importer/testdata/*")
	if len(samples) == 0 {
		t.Fatal("there are no samples")
	}
	for _, sample := range samples {
		content, err := os.ReadFile(sample)
		if err != nil {
			t.Fatal(err)
		}
		u.WriteFile("~/theirs", string(content))
		u.Run("run", "--config", "~/theirs", "--", "true").WantStatus(125).WantStderr("egressbox config import " + u.Path("~/theirs"))
		u.WriteFile("~/ours.json", u.Run("config", "import", u.Path("~/theirs")).WantStatus(0).Stdout)
		wantEqual(t, "the warnings", u.Run("config", "check", "--config", "~/ours.json").WantStatus(0).Stderr, "")
	}

	allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	u.WriteFile("keys/a.pem", secret)
	u.WriteFile("~/out/old", "")
	u.WriteFile("~/theirs", `{"network": {"allowedDomains": ["`+allowed.Name+`"]}, "filesystem": {"denyRead": ["**.pem"], "allowWrite": ["~/out/**"]}}`)
	u.WriteSettings(u.Run("config", "import", u.Path("~/theirs")).WantStatus(0).Stdout)
	inside(u, `refused grep . keys/a.pem; refused put new; put ~/out/new; curl -fsS http://`+allowed.Name+`; refused curl -f http://`+other.Name).WantStdout(testnet.Greeting)
	other.WantUntouched()
}
