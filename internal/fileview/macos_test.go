//go:build linux

package fileview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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

func TestMacTrustServiceFollowsTheSetting(t *testing.T) {
	for _, allowed := range []bool{false, true} {
		h := newMac(t)
		h.in.Settings.Isolation.AllowTrustService = allowed
		if got := h.prepareMac().Plan.TrustService; got != allowed {
			t.Errorf("with allowTrustService %v, the plan has %v", allowed, got)
		}
	}
}
