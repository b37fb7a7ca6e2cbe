package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/policy"
)

// A fixture is a machine with a home, a project and three settings files, none of which exists yet.
type fixture struct {
	Request
	t                             testing.TB
	root, admin, user, repository string
}

func newFixture(t testing.TB) *fixture {
	root := hosttrust.Resolve(t.TempDir()).Path
	at := func(name string) string { return filepath.Join(root, name) }
	f := &fixture{t: t, root: root, admin: at("etc/admin.json"), repository: at("project/.egressbox/sandbox.json")}
	f.Request = Request{
		Dirs:    dirs.Dirs{Home: at("home"), Config: at("config"), State: at("state"), Cache: at("cache")},
		Project: at("project"), WorkDir: at("project/src"), AdminFile: f.admin,
	}
	f.user = f.Dirs.SettingsFile()
	f.must(errors.Join(os.MkdirAll(f.WorkDir, 0o700), os.Mkdir(f.Dirs.Home, 0o700)))
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) write(path, content string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, []byte(strings.ReplaceAll(content, "PROJECT", filepath.ToSlash(f.Project))), 0o600))
}

func (f *fixture) read(path string) string {
	f.t.Helper()
	content, err := os.ReadFile(path)
	f.must(err)
	return string(content)
}

func (f *fixture) sample(name string) string { return f.read("../../testdata/config/" + name) }

func (f *fixture) load() *Settings {
	f.t.Helper()
	settings, err := Load(f.Request)
	f.must(err)
	return settings
}

func (f *fixture) refuses(parts ...string) string {
	f.t.Helper()
	_, err := Load(f.Request)
	if _, ok := errors.AsType[*Error](err); !ok {
		f.t.Fatalf("got %v, want an *Error with %q", err, parts)
	}
	contains(f.t, err.Error(), parts...)
	return err.Error()
}

func (f *fixture) editor() Editor { return Editor{Dirs: f.Dirs} }

func (f *fixture) shown(s *Settings) string {
	var text strings.Builder
	f.must(s.WriteText(&text))
	return text.String()
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func lacks(t testing.TB, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q is in: %s", part, text)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func rule(t testing.TB, text string) policy.Rule {
	t.Helper()
	parsed, err := policy.ParseDenyRule(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func decision(t testing.TB, s *Settings, host string) policy.Decision {
	t.Helper()
	target, err := policy.ParseTarget(host, 443)
	if err != nil {
		t.Fatal(err)
	}
	return policy.Compile(s.Network.Policy).Check(target).Decision
}

func pathsOf(paths []Path) (names []string) {
	for _, path := range paths {
		names = append(names, filepath.FromSlash(path.Path))
	}
	return names
}

func notices(s *Settings) string { return strings.Join(s.Notices, "\n") }
