package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (f *fixture) wantFaults(parts ...string) {
	f.t.Helper()
	_, err := Check(f.Request, nil)
	var faults Faults
	if faults.Add(err); len(faults) != len(parts) {
		f.t.Fatalf("want %d faults, got: %v", len(parts), err)
	}
	for i, part := range parts {
		contains(f.t, faults[i].Error(), part)
	}
}

func TestCheckListsEachFaultOnce(t *testing.T) {
	f := newFixture(t)
	f.write(f.admin, `{"nettwork": {}}`)
	f.write(f.user, `{"network": {"allowedDomains": ["*", "localhost:1", "localhost:2", "a b"], "publish": [1, 2],
		"requests": [{"hots": "a.test", "decision": "no"}, {}]},
		"commands": {"rules": [{"prefix": [""], "decision": "deny"}]},
		"approvals": {"reviewer": "auto_review"}, "presets": [], "presets": [],
		"projects": {"src": {"presets": ["nmp"]}}, "clients": {"a": {"tokenFile": "t", "profile": "x"}}}`)
	f.write(f.repository, `{"filesystem": {"denyRead": 1}}`)
	f.wantFaults("nettwork", "repeated", `"*"`, `"a b"`, "hots", `"no"`, `"host" is missing`, `"decision" is missing`, "string is empty",
		"absolute path", "nmp", f.repository, "auto_review needs", "port 1", "port 2", `no profile "x"`)

	f.write(f.user, `{`)
	f.Flags.Profile = "lost"
	f.wantFaults("nettwork", "ends too soon", f.repository)
}

func TestCheckFindsWhatALoadFindsFirst(t *testing.T) {
	f := newFixture(t)
	for content, want := range badFiles {
		f.write(f.user, content)
		_, err := Check(f.Request, nil)
		contains(t, fmt.Sprint(err), want)
		lacks(t, fmt.Sprint(err), errListed.Error())
	}
}

func TestCheckStopsAtALimitOfFaults(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"presets": [`+strings.Repeat("1,\n", 5000)+`]}`)
	_, err := Check(f.Request, nil)
	contains(t, err.Error(), "more than 100 faults")
	equal(t, strings.Count(err.Error(), "\n"), maxFaults)
}

func TestCheckQuotesNothingBehindARepositorysLink(t *testing.T) {
	f := newFixture(t)
	f.write(filepath.Join(f.Project, "private.json"), `{"s3cret": 1, "s3cret2": 2}`)
	if errors.Join(os.Mkdir(filepath.Dir(f.repository), 0o700), os.Symlink("../private.json", f.repository)) != nil {
		t.Skip("this system makes no links")
	}
	_, err := Check(f.Request, nil)
	contains(t, fmt.Sprint(err), "not valid settings")
	lacks(t, fmt.Sprint(err), "s3cret")
}

func TestAnotherToolsFilePointsToImport(t *testing.T) {
	f := newFixture(t)
	for name, peer := range map[string]Peer{"srt.json": SRT, "fence.jsonc": Fence, "claude.json": ClaudeCode, "codex.toml": Codex, "smokescreen.yaml": Smokescreen} {
		f.write(f.user, f.read("importer/testdata/"+name))
		f.refuses(string(peer)+"'s settings", "egressbox config import "+f.user)
		warnings, _ := Check(f.Request, nil)
		contains(t, fmt.Sprint(warnings), "egressbox config import "+f.user)
	}
	f.write(f.user, `{"nettwork": {}}`)
	lacks(t, f.refuses(), "config import")

	f.Flags.Config = filepath.Join(f.root, ".srt-settings.json")
	f.write(f.Flags.Config, `{"network": {"allowLocalBinding": true}}`)
	contains(t, notices(f.load()), "config import")
}

func TestANamedFileThatIsEmptyGetsANotice(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, "")
	equal(t, notices(f.load()), "")
	f.Flags.Config = f.user
	for _, blank := range []string{"", "\ufeff// later\r\n"} {
		f.write(f.user, blank)
		contains(t, notices(f.load()), f.user, "--config", "is empty")
	}
	f.write(f.user, "{}")
	equal(t, notices(f.load()), "")
}

func TestAGrantOfAllBelowAFolderIsTheFolder(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"filesystem": {"allowWrite": ["~/a/**", "b/**/", "**"], "keep": ["~/c/**"], "allowDevices": ["/dev/dri/**"]}}`)
	f.Flags.Read = []string{"d/**"}
	s := f.load()
	equal(t, pathsOf(s.Filesystem.AllowWrite), []string{filepath.Join(f.Dirs.Home, "a"), filepath.Join(f.Project, "b"), f.Project})
	equal(t, pathsOf(s.Filesystem.Caches), []string{filepath.Join(f.Dirs.Home, "c")})
	equal(t, pathsOf(s.Filesystem.AllowRead), []string{filepath.Join(f.WorkDir, "d")})
	equal(t, s.Filesystem.AllowDevices[0].Path, "/dev/dri")
	for _, glob := range []string{"a**", "*/**", "**/a"} {
		f.write(f.user, `{"filesystem": {"allowRead": ["`+glob+`"]}}`)
		f.refuses("globs work only in the deny lists")
	}
}

func TestADenialHoldsForBothSpellingsOfAnAccent(t *testing.T) {
	f := newFixture(t)
	composed := filepath.Join(f.Project, "cl\u00e9")
	f.write(composed, "")
	f.write(f.user, `{"filesystem": {"denyRead": ["cle\u0301"], "denyWrite": ["\u00e9*"]}}`)
	s := f.load()
	contains(t, fmt.Sprint(pathsOf(s.Filesystem.DenyRead)), composed)
	contains(t, fmt.Sprint(pathsOf(s.Filesystem.DenyWrite)), "\u00e9*", "e\u0301*")
}
