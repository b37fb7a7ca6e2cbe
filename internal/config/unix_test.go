//go:build unix

package config

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
)

func (f *fixture) link(path, target string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.RemoveAll(path))
	f.must(os.Symlink(target, path))
}

func TestRepositoryLinksAndPipes(t *testing.T) {
	f := newFixture(t)
	for _, secret := range []string{f.Dirs.Home + "/key.json", f.Project + "/key.json"} {
		f.write(secret, `{"s3cret": 1}`)
		f.link(f.repository, secret)
		lacks(t, f.refuses("a link leads"), "s3cret")
	}
	f.write(f.Project+"/key.json", `{"network": {"deniedDomains": ["a.test"]}}`)
	s := f.load()
	equal(t, decision(t, s, "a.test"), policy.Blocked)
	equal(t, pathsOf(s.Isolation.Protected), []string{f.Project + "/key.json"})

	f.link(f.repository, "nowhere")
	contains(t, notices(f.load()), "leads nowhere")
	f.must(os.Remove(f.repository))
	f.must(syscall.Mkfifo(f.repository, 0o600))
	f.refuses("must be in a regular file")
	f.link(filepath.Dir(f.repository), ".egressbox")
	f.load()
}

func TestConfigFromAPipe(t *testing.T) {
	f := newFixture(t)
	f.Flags.Config = f.root + "/pipe"
	f.must(syscall.Mkfifo(f.Flags.Config, 0o600))
	written := make(chan error)
	go func() { written <- os.WriteFile(f.Flags.Config, []byte(watchedSettings), 0) }()
	s, err := f.load().Reload()
	f.must(err)
	f.must(<-written)
	equal(t, decision(t, s, "no.a.test"), policy.Blocked)
	f.Flags.Config = os.DevNull
	equal(t, f.load().Network.Policy.Deny, nil)
}

func TestProjectEntriesMatchThroughLinks(t *testing.T) {
	f := newFixture(t)
	f.link(f.Dirs.Home+"/alias", f.Project)
	f.link(f.Project+"/planted", ".")
	f.link(f.Dirs.Home+"/indirect", f.Project+"/planted")
	entry := func(path, host string) string {
		return fmt.Sprintf(`%q: {"network": {"allowedDomains": [%q]}},`, path, host)
	}
	f.write(f.user, `{"projects": {`+entry("~/alias", "a.test")+entry("PROJECT/planted", "b.test")+entry("~/indirect", "c.test")+`}}`)
	equal(t, joinRules(f.load().Network.Policy.Allow), "a.test")
	f.changes(false)(f.editor().Allow(rule(t, "a.test"), f.Project))
}

func TestEditKeepsALinkAndAMode(t *testing.T) {
	f := newFixture(t)
	dotfile := f.Dirs.Home + "/dotfiles/sandbox.json"
	f.link(f.user, dotfile)
	f.refuses("mend or remove the link")
	_, err := f.editor().Allow(rule(t, "a.test"), "")
	contains(t, fmt.Sprint(err), "mend or remove it")

	f.write(dotfile, "{}")
	f.must(os.Chmod(dotfile, 0o664))
	f.changes(true)(f.editor().Allow(rule(t, "a.test"), ""))
	contains(t, f.read(dotfile), "a.test")
	equal(t, hosttrust.Resolve(f.user).Path, dotfile)
	info, err := os.Stat(dotfile)
	f.must(err)
	equal(t, info.Mode(), 0o664)

	f.must(os.Chmod(dotfile, 0o444))
	_, err = f.editor().Allow(rule(t, "b.test"), "")
	contains(t, fmt.Sprint(err), "read-only")
}

func (f *fixture) usePath(folders ...string) {
	f.Env = []string{"PATH=" + strings.Join(folders, ":")}
}

// fakeNpm answers with the JSON in ~/answer, and counts its calls in ~/calls.
func (f *fixture) fakeNpm(folder string) {
	f.write(folder+"/npm", "#!/bin/sh\necho >>\"$HOME/calls\"\nread -r answer <\"$HOME/answer\"\necho \"$answer\"\n")
	f.must(os.Chmod(folder+"/npm", 0o700))
	f.write(f.Dirs.Home+"/answer", `{"registry": "https://u:s3cret@mirror.test/", "userconfig": "`+f.Dirs.Home+`/.npmrc"}`)
	f.Flags.Preset = []string{"npm"}
}

func TestToolIsAskedOnlyWhenItsSettingsChange(t *testing.T) {
	f := newFixture(t)
	f.fakeNpm(f.root + "/bin")
	f.usePath(f.root + "/bin")
	calls := func() int {
		equal(t, f.load().Environment.Set["npm_config_registry"], "https://mirror.test/")
		return len(f.read(f.Dirs.Home + "/calls"))
	}
	equal(t, calls(), 1)
	f.Env = append(f.Env, "UNRELATED=1")
	equal(t, calls(), 1)
	f.write(f.Dirs.Home+"/.npmrc", "registry=${MIRROR}")
	equal(t, calls(), 2)
	f.Env = append(f.Env, "MIRROR=x")
	equal(t, calls(), 3)
	f.Env = append(f.Env, "NPM_CONFIG_REGISTRY=x")
	equal(t, calls(), 4)
	f.write(f.Dirs.State+"/presets/npm.json", "damaged")
	equal(t, calls(), 5)
	lacks(t, f.read(f.Dirs.State+"/presets/npm.json"), "s3cret")

	f.Flags.Write = []string{"~/.npmrc"}
	contains(t, notices(f.load()), ".npmrc, which a sandbox can or once could write")
}

func TestToolNeverComesFromAWritableFolder(t *testing.T) {
	f := newFixture(t)
	for _, folder := range []string{f.Project, f.root + "/granted", f.Dirs.Cache + "/bin", f.root + "/bin"} {
		f.fakeNpm(folder)
	}
	f.link(f.root+"/linked/npm", f.Project+"/npm")
	f.link(f.Project+"/out", f.root+"/bin")
	f.link(f.root+"/through", f.Project+"/out")
	f.Flags.Write = []string{f.root + "/granted"}
	f.usePath(".", f.Project, f.root+"/granted", f.Dirs.Cache+"/bin", f.root+"/linked", f.root+"/through")
	contains(t, notices(f.load()), "npm is not on PATH")
	if _, err := os.Stat(f.Dirs.Home + "/calls"); err == nil {
		t.Error("a program that a sandbox could have written was run")
	}
	f.usePath(f.Project, f.root+"/bin")
	equal(t, decision(t, f.load(), "mirror.test"), policy.Allowed)
	f.Trust = hosttrust.Record{}.With(f.root + "/bin")
	contains(t, notices(f.load()), "npm is not on PATH")
}

func TestRealNpmNamesTheUsersRegistries(t *testing.T) {
	f := newFixture(t)
	f.usePath(filepath.Dir(testneed.Program(t, "npm", "npm")), filepath.Dir(testneed.Program(t, "node", "nodejs")), "/usr/bin", "/bin")
	f.write(f.Dirs.Home+"/.npmrc", "registry=https://mirror.test/npm/\n@team:registry=http://localhost:4873/\n//mirror.test/npm/:_authToken=s3cret\n")
	f.write(f.Dirs.Home+"/.yarnrc", `registry "https://mirror.test/npm/"`) // in case the machine has Yarn
	f.write(f.Project+"/.npmrc", "registry=https://repository.test/\n")
	f.Env = append(f.Env, "NPM_CONFIG_USERCONFIG="+f.Project+"/.npmrc")
	f.Flags.Preset = []string{"npm"}
	t.Chdir(f.Project)
	s := f.load()
	equal(t, s.Notices, nil)
	equal(t, joinRules(s.Network.Policy.Allow), "mirror.test:443, localhost:4873")
	equal(t, joinRules(s.Network.Policy.Private), "mirror.test:443")
	equal(t, s.Environment.Set["npm_config_registry"], "") // it would outrank the project's

	f.must(errors.Join(os.Remove(f.Project+"/.npmrc"), os.Remove(f.Dirs.Home+"/.yarnrc")))
	s = f.load()
	equal(t, s.Environment.Set["npm_config_registry"], "https://mirror.test/npm/")
	equal(t, s.Environment.Set["npm_config_@team:registry"], "http://localhost:4873/")
	lacks(t, fmt.Sprint(s.Environment), "s3cret")
}

func TestYarnIsAskedOnceEvenIfItFails(t *testing.T) {
	for script, want := range map[string]string{"echo https://yarn.test": "mirror.test:443, yarn.test:443", "echo Usage Error; exit 1": "mirror.test:443"} {
		f := newFixture(t)
		f.fakeNpm(f.root + "/bin")
		f.usePath(f.root + "/bin")
		f.write(f.root+"/bin/yarn", "#!/bin/sh\necho >>\"$HOME/yarn-calls\"\n"+script)
		f.must(os.Chmod(f.root+"/bin/yarn", 0o700))
		for range 2 {
			s := f.load()
			equal(t, joinRules(s.Network.Policy.Allow), want)
			equal(t, s.Notices, nil)
		}
		equal(t, f.read(f.Dirs.Home+"/yarn-calls"), "\n")
	}
}

func TestOnlyTheUsersOwnFilesNameRegistries(t *testing.T) {
	f := newFixture(t)
	index := func(host string) string { return "[registries.corp]\nindex = 'sparse+https://" + host + "/'\n" }
	outer := f.Dirs.Home + "/clone"
	f.Project, f.WorkDir = outer+"/inner", outer+"/inner"
	f.write(f.Dirs.Home+"/.cargo/config.toml", index("user.test"))
	f.write(outer+"/.cargo/config.toml", index("outer.test"))
	f.write(f.Project+"/.cargo/config.toml", index("project.test"))
	f.Flags.Preset = []string{"cargo"}
	s := f.load()
	equal(t, joinRules(s.Network.Policy.Private), "user.test:443")
	lacks(t, joinRules(s.Network.Policy.Allow), "outer.test")
	lacks(t, joinRules(s.Network.Policy.Allow), "project.test")

	f.Trust = hosttrust.Record{}.With(f.Dirs.Home + "/.cargo")
	lacks(t, joinRules(f.load().Network.Policy.Allow), "user.test")
}

func TestRealGoNamesTheUsersProxy(t *testing.T) {
	f := newFixture(t)
	f.usePath(filepath.Dir(testneed.Program(t, "go", "golang-go")))
	// Telemetry would start a process that outlives the test.
	f.write(f.Dirs.Home+"/.config/go/telemetry/mode", "off")
	f.write(f.Dirs.Home+"/Library/Application Support/go/telemetry/mode", "off")
	f.Env = append(f.Env, "GOENV="+f.Dirs.Home+"/goenv")
	f.Flags.Preset = []string{"go"}
	for _, host := range []string{"first.test", "second.test"} {
		f.write(f.Dirs.Home+"/goenv", "GOPROXY=https://u:s3cret@"+host+",direct\nGOSUMDB=off\n")
		s := f.load()
		equal(t, joinRules(s.Network.Policy.Allow), host+":443")
		equal(t, s.Environment.Set, map[string]string{"GOPROXY": "https://" + host + ",direct", "GOSUMDB": "off"})
	}
}

func TestEveryNameOfAFileSharesItsLock(t *testing.T) {
	f := newFixture(t)
	f.write(f.user, "{}")
	viaFile, viaFolder := filepath.Join(f.Dirs.Home, "link.json"), filepath.Join(f.Project, "folder")
	f.must(errors.Join(os.Symlink(f.user, viaFile), os.Symlink(f.Dirs.Config, viaFolder)))
	var savers []*exec.Cmd
	for i, name := range []string{f.user, viaFile, filepath.Join(viaFolder, "sandbox.json"), f.Project + "/../config/sandbox.json"} {
		savers = append(savers, f.saver(name, fmt.Sprint("p", i), 10))
		f.must(savers[i].Start())
	}
	for _, saver := range savers {
		f.must(saver.Wait())
	}
	equal(t, len(f.load().Network.Policy.Allow), 40)
	left, err := os.ReadDir(f.Dirs.Config)
	f.must(err)
	equal(t, len(left), 1)
}

func TestSaveGivesUpOnAHeldLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write(f.user, "{}")
		reader, err := os.Open(f.Dirs.Config)
		f.must(err)
		f.must(syscall.Flock(int(reader.Fd()), syscall.LOCK_SH))
		_, err = f.editor().Deny(rule(t, "a.test"), "")
		contains(t, fmt.Sprint(err), "nothing was saved", f.Dirs.Config, "a sandboxed one too")
		equal(t, f.read(f.user), "{}")

		time.AfterFunc(lockPatience/2, func() { reader.Close() })
		_, err = f.editor().Deny(rule(t, "a.test"), "")
		f.must(err)
		contains(t, f.read(f.user), "a.test")
	})
}

func TestEditThatChangesNothingMakesNoFolder(t *testing.T) {
	f := newFixture(t)
	_, err := f.editor().Forget(rule(t, "a.test"), "")
	f.must(err)
	_, err = os.Stat(f.Dirs.Config)
	equal(t, os.IsNotExist(err), true)
}
