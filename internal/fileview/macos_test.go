//go:build linux

package fileview

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// newMac is a host whose system folders, below ~/../mac, are laid out as on macOS.
func newMac(t *testing.T, tree ...string) *host {
	h := newHost(t, append(tree,
		"../mac/private/tmp/", "../mac/private/var/folders/", "../mac/private/etc/hosts", "../mac/private/etc/master.passwd",
		"../mac/tmp -> private/tmp", "../mac/var -> private/var", "../mac/etc -> private/etc",
		"../mac/System/Library/", "../mac/System/Volumes/Data/Users/", "../mac/opt/homebrew/bin/", "../mac/opt/homebrew/var/db",
		"../mac/Applications/Xcode-beta.app/Contents/Developer/", "../mac/Applications/Other.app/",
		"../mac/private/var/db/xcode_select_link -> ../../../Applications/Xcode-beta.app/Contents/Developer")...)
	h.in.systemRoot = h.path("../mac")
	return h
}

func (h *host) prepareMac() *View {
	h.Helper()
	var err error
	if h.in.Project.Dir == "" {
		h.in.Project, err = project.Find(h.path(h.dir), h.home)
		h.must(err)
	}
	v, err := BuildForMacOS(h.in)
	h.must(err)
	h.Cleanup(func() { h.must(v.Discard()) })
	h.must(v.Prepare())
	return v
}

func (h *host) wantMount(v *View, kind sandbox.MountKind, path string) {
	h.Helper()
	if !slices.ContainsFunc(v.Plan.Mounts, func(m sandbox.Mount) bool { return m.Kind == kind && m.Path == path }) {
		h.Errorf("no %s mount at %s in %v", kind, path, v.Plan.Mounts)
	}
}

func TestMacSystemFolders(t *testing.T) {
	h := newMac(t)
	h.fs.DenyRead = h.paths("../mac/etc/hosts", "../mac/etc/*.key")
	v := h.prepareMac()
	h.expect(v, "read ../mac/System/Library", "none ../mac/System/Volumes/Data/Users", "read ../mac/etc", "none ../mac/etc/master.passwd",
		"read ../mac/opt/homebrew/bin", "none ../mac/opt/homebrew/var/db", "none ../mac/tmp/other", "none ../mac/var/folders",
		"read ../mac/Applications/Xcode-beta.app/Contents/Frameworks", "none ../mac/Applications/Other.app")
	h.wantMount(v, sandbox.Symlink, h.path("../mac/etc"))
	h.wantMount(v, sandbox.HiddenFile, h.path("../mac/private/etc/hosts"))
	h.wantMount(v, sandbox.HiddenGlob, h.path("../mac/private/etc/*.key"))
	if temp := envlist.Get(v.Plan.Env, "TMPDIR"); !strings.HasPrefix(temp, h.path("../mac/private/tmp/egressbox-")) {
		t.Errorf("TMPDIR is %s", temp)
	}
}

func TestMacHomeIsThrownAwayAndItsCachesLast(t *testing.T) {
	h := newMac(t, ".cargo/bin/cargo = real", ".cargo/registry/entry = the host's")
	h.fs.AllowRead, h.fs.Caches = h.paths(".cargo"), h.paths(".cargo/registry")
	h.in.Environ = append(h.in.Environ, "GOPATH="+h.path("go"), "XDG_CACHE_HOME="+h.path(".cache"))
	h.in.Generated = map[string][]byte{"/run/egressbox/ca.pem": []byte("bundle")}
	first := h.prepareMac()
	home := envlist.Get(first.Plan.Env, "HOME")
	if envlist.Get(first.Plan.Env, "GOPATH") != home+"/go" || envlist.Get(first.Plan.Env, "XDG_CACHE_HOME") != "" {
		t.Errorf("variables lead to the real home: %v", first.Plan.Env)
	}
	persistent := []string{".cache/entry", "Library/Caches/entry", ".cargo/registry/entry"}
	for _, name := range append(persistent, "go/locked/entry") {
		h.make(filepath.Join(home, name) + " = kept")
	}
	h.must(os.Chmod(home+"/go/locked", 0o500))
	h.must(first.Discard())
	if _, err := os.Lstat(filepath.Dir(home)); !fsutil.IsAbsent(err) {
		t.Errorf("the runDir is left: %v", err)
	}

	second := h.prepareMac()
	home = envlist.Get(second.Plan.Env, "HOME")
	want := map[string]string{
		home + "/.cargo/bin/cargo": "real", h.path(".cargo/registry/entry"): "the host's", home + "/go/locked/entry": "",
		second.Location("/run/egressbox/ca.pem"): "bundle",
	}
	for _, name := range persistent {
		want[filepath.Join(home, name)] = "kept"
	}
	for path, text := range want {
		if got, _ := os.ReadFile(path); strings.TrimSpace(string(got)) != text {
			t.Errorf("%s holds %q, want %q", path, got, text)
		}
	}
}

func TestMacWritableHomeIsTheRealOne(t *testing.T) {
	h := newMac(t, ".cache/")
	h.fs.AllowWrite = h.paths(".")
	v := h.prepareMac()
	h.expect(v, "write .cache/pip", "none .cache/egressbox")
	if home := envlist.Get(v.Plan.Env, "HOME"); home != h.home {
		t.Errorf("HOME is %s", home)
	}
}

func TestMacCommandInHomeStartsInItsOwn(t *testing.T) {
	h := newMac(t)
	h.dir = "."
	if v := h.prepareMac(); v.Plan.Dir != envlist.Get(v.Plan.Env, "HOME") || v.Plan.Dir == h.home {
		t.Errorf("it starts in %s", v.Plan.Dir)
	}
}

func TestMacRulesTakeTheSpellingOnDisk(t *testing.T) {
	h := newMac(t, "code/app/Secrets/key", "code/app/cafe\u0301", "code/app/alias -> TOKEN", "code/app/token", "code/app/open")
	h.fs.DenyRead = h.paths("CODE/app/secrets", "code/app/caf\u00e9", "code/app/alias")
	h.in.Project = project.Project{Root: h.path("Code/APP"), Dir: h.path("Code/APP")}
	h.in.sameFile = func(a, b string) bool { return true }
	v := h.prepareMac()
	if got := v.spelled(h.path("CODE/app/OPEN")); got != h.path("code/app/open") {
		t.Errorf("got %s", got)
	}
	h.expect(v, "write code/app/open", "none code/app/Secrets/key", "none code/app/cafe\u0301", "none code/app/token")
	if h.fs.DenyRead[0].Path != h.path("CODE/app/secrets") || h.fs.GlobsMatchExistingOnly {
		t.Error("the caller's settings were changed")
	}

	// On a volume that heeds case, those are other files.
	if got := hosttrust.NewSpeller(nil).Spell(h.path("CODE/app")); got != h.path("CODE/app") {
		t.Errorf("got %s", got)
	}
	firmlinked := hosttrust.NewSpeller(func(_, b string) bool { return b == "/Users" })
	if got := firmlinked.Spell(hosttrust.DataVolume + "/Users/me/app"); got != "/Users/me/app" {
		t.Errorf("got %s", got)
	}
}

func TestMacHomeIsNoProjectInAnySpelling(t *testing.T) {
	h := newMac(t, ".ssh/key")
	shouted := h.path("../HÔME DIR")
	h.in.Project, h.in.sameFile = project.Project{Root: shouted, Dir: shouted}, func(a, b string) bool { return true }
	h.expect(h.prepareMac(), "none .ssh/key")
}

func TestMacGlobsAreExplainedForNewFiles(t *testing.T) {
	h := newMac(t)
	h.fs.DenyRead = h.paths("code/app/**/*.{pem,key}")
	v := h.prepareMac()
	for name, want := range map[string]string{"code/app/new/A.PEM": "none", "code/app/a.key/inside": "none", "code/app/a.txt": "write"} {
		if got := v.underGlobs(h.path(name), v.Rules.At(h.path(name))); got.Level.String() != want {
			t.Errorf("%s: got %+v, want %s", name, got, want)
		}
	}
}

func TestMacHoldsALinkToADeniedFile(t *testing.T) {
	h := newMac(t, "code/app/.env -> ../shared.env", "code/shared.env")
	h.fs.DenyRead = h.paths("code/app/.env")
	h.wantMount(h.prepareMac(), sandbox.ReadOnly, h.path("code/app/.env"))
}

func (h *host) wantVariables(v *View, want map[string]string) {
	h.Helper()
	for name, value := range want {
		if got := envlist.Get(v.Plan.Env, name); got != value {
			h.Errorf("%s is %q, want %q", name, got, value)
		}
	}
}

// loadPresets gives the host the settings that the presets really make.
func (h *host) loadPresets(flags config.Flags) {
	h.Helper()
	var err error
	h.in.Settings, err = config.Load(config.Request{
		Dirs: h.in.Dirs, Project: h.path(h.dir), WorkDir: h.path(h.dir), Env: h.in.Environ, AdminFile: h.path("../absent.json"), Flags: flags,
	})
	h.must(err)
}

func TestMacVariablesLeadToTheKeptFolders(t *testing.T) {
	for _, readable := range [][]string{nil, {"~"}} {
		h := newMac(t, "elsewhere/")
		h.in.Environ = []string{"HOME=" + h.home, "PATH=/absent", "GOPATH=" + h.path("elsewhere"), "GOMODCACHE=" + h.path("elsewhere/mod"), "PASSED=" + h.path(".cache/passed")}
		h.loadPresets(config.Flags{
			Preset: []string{"claude", "codex", "go"}, Read: readable,
			Env: []string{"PASSED", "SET=" + h.path(".cache/set"), "DATA=" + h.path("notes"), "USERS_HOME=" + h.home},
		})
		v := h.prepareMac()
		h.wantVariables(v, map[string]string{
			"CLAUDE_CONFIG_DIR": v.caches[h.path(".claude")], "CODEX_HOME": v.caches[h.path(".codex")],
			"GOMODCACHE": v.caches[h.path("go/pkg")] + "/mod", "GOPATH": v.runDir.home() + "/go",
			"PASSED": v.caches[h.path(".cache")] + "/passed", "SET": v.caches[h.path(".cache")] + "/set",
			"DATA": h.path("notes"), "USERS_HOME": h.home, "CLAUDE_CODE_TMPDIR": v.runDir.temp(),
		})
		for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME"} {
			folder := envlist.Get(v.Plan.Env, name)
			if real, err := filepath.EvalSymlinks(folder); err != nil || real != folder {
				t.Errorf("%s leads to %s: %v", name, real, err)
			}
			h.wantMount(v, sandbox.Writable, folder)
		}
	}

	h := newMac(t, ".claude/")
	h.loadPresets(config.Flags{Preset: []string{"claude"}, Write: []string{h.path(".claude")}})
	h.wantVariables(h.prepareMac(), map[string]string{"CLAUDE_CONFIG_DIR": h.path(".claude")})
}

func TestMacPathHoldsNoClosedFolder(t *testing.T) {
	h := newMac(t, "closed/bin/tool", "../mac/opt/homebrew/bin/tool")
	h.fs.DenyRead = h.paths("closed")
	open := h.path("../mac/opt/homebrew/bin")
	h.in.Environ = []string{"PATH=" + h.path("closed/bin") + ":" + open + ":node_modules/.bin"}
	h.wantVariables(h.prepareMac(), map[string]string{"PATH": open + ":node_modules/.bin"})
}

func TestMacProgramsGoRoundClosedServices(t *testing.T) {
	h := newMac(t, "../mac/private/etc/ssl/cert.pem")
	h.in.Environ = append(h.in.Environ, "GODEBUG=http2client=0", "WATCHPACK_POLLING=5000")
	h.in.Settings.Environment.Set = map[string]string{"JAVA_TOOL_OPTIONS": "-Xmx1g"}
	v := h.prepareMac()
	h.wantVariables(v, map[string]string{
		"SSL_CERT_FILE": h.path("../mac/etc/ssl/cert.pem"), "GODEBUG": "x509sslcertoverrideplatform=1,http2client=0", "PIP_USE_DEPRECATED": "",
		"CHOKIDAR_USEPOLLING": "true", "WATCHPACK_POLLING": "5000",
		"JAVA_TOOL_OPTIONS": `-Djava.net.preferIPv4Stack=true "-Djava.io.tmpdir=` + v.runDir.temp() + `" "-Duser.home=` + v.runDir.home() + `" -Xmx1g`,
	})
	h.make("../mac/opt/homebrew/etc/ca-certificates/cert.pem")
	h.wantVariables(h.prepareMac(), map[string]string{"SSL_CERT_FILE": h.path("../mac/opt/homebrew/etc/ca-certificates/cert.pem")})

	h.in.Settings.Presets = []string{"pypi"}
	h.in.Settings.Isolation.AllowTrustService, h.in.Settings.Isolation.AllowFileEvents = true, true
	v = h.prepareMac()
	h.wantVariables(v, map[string]string{"SSL_CERT_FILE": "", "GODEBUG": "http2client=0", "PIP_USE_DEPRECATED": "", "CHOKIDAR_USEPOLLING": ""})
	if !v.Plan.FileEvents {
		t.Error("the plan has no file events")
	}
}

func TestMacPipGetsOnlyAnOptionThatItKnows(t *testing.T) {
	pip := func(prefix, version string) []string {
		return []string{prefix + "/bin/pip3", prefix + "/lib/python3.12/site-packages/pip-" + version + ".dist-info/"}
	}
	const brew, venv = "../mac/opt/homebrew", "code/app/.venv"
	for _, c := range []struct {
		tree []string
		want string
	}{
		{nil, "legacy-certs"},
		{pip(brew, "24.2"), "legacy-certs"},
		{pip(brew, "25.0.1"), "legacy-certs"},
		{pip(brew, "24.1.2"), ""},
		{[]string{"../mac/usr/bin/pip3"}, ""},
		{append(pip(brew, "25.0"), pip(venv, "21.2.4")...), ""},
		{append(pip(venv, "25.0"), "../mac/usr/bin/pip3"), "legacy-certs"},
	} {
		h := newMac(t, c.tree...)
		h.in.Environ = []string{"PATH=" + h.path(brew+"/bin") + ":" + h.path("../mac/usr/bin")}
		h.in.Settings.Presets = []string{"pypi"}
		if got := envlist.Get(h.prepareMac().Plan.Env, "PIP_USE_DEPRECATED"); got != c.want {
			t.Errorf("with %v: got %q, want %q", c.tree, got, c.want)
		}
	}
}

func TestMacMavenLearnsOfTheProxy(t *testing.T) {
	const own = "<settings><offline>false</offline><proxies><proxy><host>company</host></proxy></proxies></settings>"
	for _, tree := range [][]string{
		nil,
		{".m2/settings.xml = " + own},
		{"dotfiles/maven.xml = " + own, ".m2/settings.xml -> ../dotfiles/maven.xml"},
	} {
		h := newMac(t, tree...)
		h.loadPresets(config.Flags{Preset: []string{"maven"}})
		v := h.prepareMac()
		h.must(v.NameProxy(netip.MustParseAddrPort("127.0.0.1:50000"), "WORD"))
		content, err := os.ReadFile(v.runDir.home() + "/.m2/settings.xml")
		h.must(err)
		for text, want := range map[string]bool{"<port>50000<": true, "<password>WORD<": true, "<offline>false<": tree != nil, "company": false} {
			if strings.Contains(string(content), text) != want {
				t.Errorf("with %v, want %v for %s in:\n%s", tree, want, text, content)
			}
		}
	}

	h := newMac(t, ".m2/settings.xml = "+own)
	h.loadPresets(config.Flags{Preset: []string{"maven"}, Read: []string{h.path(".m2/settings.xml")}})
	h.mentions(h.prepareMac().Notices, "Maven has no network")
}

func TestMacNamesSettingsThatHaveNoPlace(t *testing.T) {
	h := newMac(t, ".gradle/gradle.properties = org.gradle.caching=true")
	h.loadPresets(config.Flags{Preset: []string{"maven"}})
	h.mentions(h.prepareMac().Notices, "gradle.properties do not apply inside")
}

func TestMacTrustServiceFollowsTheSetting(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		h := newMac(t)
		h.in.Settings.Isolation.AllowTrustService = allowed
		if got := h.prepareMac().Plan.TrustService; got != allowed {
			t.Errorf("with allowTrustService %v, the plan has %v", allowed, got)
		}
	}
}
