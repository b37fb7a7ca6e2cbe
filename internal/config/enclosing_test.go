package config

import (
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
)

func TestANestedProjectKeepsTheDenialsAroundIt(t *testing.T) {
	f := newFixture(t)
	outer := f.Project
	f.write(f.repository, `{"filesystem": {"denyRead": ["src/key"]}, "network": {"strictAllowlist": true, "allowedDomains": ["*.a.test"]}}`)
	f.write(f.user, `{"projects": {"PROJECT": {"filesystem": {"denyWrite": ["src/deploy"], "allowWrite": ["../out"]}, "network": {"deniedDomains": ["x.a.test"]}}}}`)
	f.Project = f.WorkDir
	f.write(filepath.Join(f.Project, ".egressbox", "sandbox.json"), `{"network": {"strictAllowlist": false}}`)

	f.Trust = hosttrust.Record{}.With(f.Project)
	s := f.load()
	equal(t, len(s.Filesystem.DenyRead)+len(s.Filesystem.DenyWrite), 0)
	equal(t, decision(t, s, "b.test"), policy.Deferred)

	f.Trust = hosttrust.Record{}.With(outer)
	s = f.load()
	equal(t, pathsOf(s.Filesystem.DenyRead), []string{filepath.Join(f.Project, "key")})
	equal(t, pathsOf(s.Filesystem.DenyWrite), []string{filepath.Join(f.Project, "deploy")})
	equal(t, s.Filesystem.AllowWrite, nil)
	equal(t, s.Notices, nil)
	for host, want := range map[string]policy.Decision{"b.test": policy.Blocked, "x.a.test": policy.Blocked, "y.a.test": policy.Deferred} {
		equal(t, decision(t, s, host), want)
	}
}

func TestRelativeDenialsHoldInAGrantedHome(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"filesystem": {"denyRead": [".env", "~/.ssh"], "allowWrite": ["."]}}`)
	f.Project, f.WorkDir = "", f.Dirs.Home
	env, ssh := filepath.Join(f.Dirs.Home, ".env"), filepath.Join(f.Dirs.Home, ".ssh")
	equal(t, pathsOf(f.load().Filesystem.DenyRead), []string{ssh})
	f.Flags.Read = []string{"."}
	s := f.load()
	equal(t, pathsOf(s.Filesystem.DenyRead), []string{env, ssh})
	equal(t, s.Filesystem.AllowWrite, nil)
}

func TestABracketedFolderInAGlobIsReadBothWays(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, `{"filesystem": {"denyRead": ["app/[id]/*.pem", "*.[ch]"]}}`)
	var got []string
	for _, path := range f.load().Filesystem.DenyRead {
		got = append(got, path.Path[len(f.Project):])
	}
	equal(t, got, []string{"/app/[id]/*.pem", `/app/\[id\]/*.pem`, "/*.[ch]"})
}
