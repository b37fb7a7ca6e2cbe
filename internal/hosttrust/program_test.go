//go:build unix

package hosttrust

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// newTree makes a project, a system folder, and links between them. In the texts of a test, @ is its top.
func newTree(t *testing.T) (top string, at func(string) string) {
	t.Helper()
	top = Resolve(t.TempDir()).Path
	t.Chdir(top)
	var err error
	for _, folder := range []string{"my project/sub", "my project/test", "my project/node_modules/dotenv", "system", "links", "detour", "good", "script", "state"} {
		err = errors.Join(err, os.MkdirAll(folder, 0o755))
	}
	if err := errors.Join(err,
		os.WriteFile("my project/tool", nil, 0o755), os.WriteFile("system/tool", []byte("#!/bin/sh\n"), 0o755),
		os.WriteFile("script/tool", []byte("#!"+top+"/alias/python -u\n"), 0o755),
		os.WriteFile("my project/true", nil, 0o644), os.WriteFile("my project/env.sh", nil, 0o644),
		os.Symlink("../my project/tool", "links/tool"), os.Symlink("my project", "alias"), os.Symlink("../system/tool", "good/tool"),
		os.Symlink(top+"/system/tool", "my project/hop"), os.Symlink("../my project/hop", "detour/tool"),
		os.Symlink("../system", "my project/out"), os.Symlink("my project/out", "through"),
		os.Symlink("my project/absent", "dangling"), os.Symlink("loop", "loop"),
	); err != nil {
		t.Fatal(err)
	}
	return top, func(text string) string { return strings.ReplaceAll(text, "@", top) }
}

func TestRecordFollowsEveryLink(t *testing.T) {
	top, at := newTree(t)
	stored := NewRecord(top+"/state", "")
	if stored.CouldWrite(top + "/my project/tool") {
		t.Error("an empty record doubts the project")
	}
	if err := stored.Store(top + "/my project"); err != nil {
		t.Fatal(err)
	}
	for _, record := range []Record{NewRecord(top+"/state", ""), Record{}.With(top + "/alias")} {
		for path, want := range map[string]bool{
			"@/my project": true, "@/my project/new/file": true, "@/alias/tool": true, "@/links/tool": true, "@/detour/tool": true,
			"@/through/tool": true, "@/dangling": true, "@/loop": true, "@/my project/sub/../../system/tool": true, "system/tool": true,
			"@": false, "@/system/tool": false, "@/good/tool": false, "@/my project2": false, "@/links/../system/tool": false,
		} {
			if record.CouldWrite(at(path)) != want {
				t.Errorf("CouldWrite(%s) is not %t", path, want)
			}
		}
	}
}

func TestFindPassesOverWhatASandboxCouldWrite(t *testing.T) {
	top, at := newTree(t)
	unsafe := at("PATH=:.:system:@/my project:@/links:@/alias:@/detour:@/through:@/script")
	// A caller of a public package may give a test that follows no link.
	naive := func(path string) bool { return strings.HasPrefix(path, top+"/my project") }
	for _, writable := range []func(string) bool{Record{}.With(top + "/my project").CouldWrite, naive} {
		host := Host{Environ: []string{unsafe + at(":@/good")}, Writable: writable}
		if got, err := host.Find("tool"); got != top+"/good/tool" {
			t.Errorf("found %q (%v)", got, err)
		}
		if env, _ := host.Variables("/", "tool"); envlist.Get(env, "PATH") != top+"/good" {
			t.Errorf("the variables are %q", env)
		}
		if _, err := host.Find("absent"); !errors.Is(err, ErrNotFound) {
			t.Errorf("an absent tool gives %v", err)
		}

		host.Environ = []string{unsafe}
		for _, tool := range []string{"tool", "./system/tool", top + "/my project/tool", top + "/script/tool"} {
			if got, err := host.Find(tool); err == nil || errors.Is(err, ErrNotFound) {
				t.Errorf("%s: found %q (%v)", tool, got, err)
			}
		}
		if _, err := host.Find(top + "/system/tool"); err != nil {
			t.Error(err)
		}
		if env, _ := host.Variables("/", "tool"); envlist.Get(env, "PATH") != os.DevNull {
			t.Errorf("with no folder left, the variables are %q", env)
		}
	}
	if got, err := (Host{Environ: []string{at("PATH=@/system")}}).Find("tool"); err == nil {
		t.Errorf("with no Writable, found %q", got)
	}
}

func TestNoVariableLeadsWhereASandboxCanWrite(t *testing.T) {
	top, at := newTree(t)
	const same, gone = "(same)", "(gone)"
	for _, c := range []struct{ variable, fromRoot, fromProject string }{
		{"PYTHONPATH=@/my project", gone, gone},
		{"ANYTHING=@/my project/not/yet/there", gone, gone},
		{"LD_LIBRARY_PATH=@/system:@/alias/lib:/usr/lib", "@/system:/usr/lib", "@/system:/usr/lib"},
		{"LD_PRELOAD=libc.so.6 @/alias/x.so", gone, gone},
		{"BASH_ENV=@/through/rc", gone, gone},
		{"BASH_ENV=${HOME}/alias/rc", gone, gone},
		{"NODE_PATH=@:@/system", "@/system", "@/system"},
		{"PYTHONPATH=@/links", gone, gone},
		{"ENV=~/alias/rc", gone, gone},
		{"NODE_OPTIONS=--require=@/alias/x.js", gone, gone},
		{`NODE_OPTIONS=--max-old-space-size=64 -r "@/my project/x.js"`, gone, gone},
		{"NODE_OPTIONS=--import file://@/my%20project/x.mjs", gone, gone},
		{"PERL5OPT=-w -I@/alias -Mx", gone, gone},
		{`RUBYOPT=-I@/my\ project -w`, gone, gone},
		{"JAVA_TOOL_OPTIONS=-javaagent:@/my project/a.jar=x", gone, gone},
		{"GIT_SSH_COMMAND=ssh -F '@/my project' -v", gone, gone},
		{`GIT_CONFIG_PARAMETERS='core.hookspath'='@/alias/hooks'`, gone, gone},
		{"JSON={\"plugin\":\"@/dangling\"}", gone, gone},
		{"FROM_ROOT=" + top[1:] + "/alias/x", gone, same},
		{WebhookSecretVariable + "=whsec_x", gone, gone},

		{"PYTHONPATH=:@/system", same, "@/system"},
		{"PYTHONPATH=not-yet-there", same, gone},
		{"BASH_ENV=later.sh", same, gone},
		{"BASH_ENV=$PWD/later.sh", same, gone},
		{"NODE_OPTIONS=--require ./later.js", same, gone},
		{"RUBYOPT=-Isub", same, gone},
		{"ANYTHING=env.sh", same, gone},
		{"ANYTHING=sub/later", same, gone},
		{"PLUGIN_DIR=sub", same, gone},
		{"NODE_OPTIONS=-r dotenv/config", same, gone},
		{"NODE_OPTIONS=-r /proc/self/cwd/env.sh", same, gone},

		{"PYTHONPATH=@/system", same, same},
		{"HOME=@", same, same},
		{"NODE_OPTIONS=--require=@/good/tool", same, same},
		{"SERVER=https://example.test@/alias", same, same},
		{"LANG=C.UTF-8", same, same},
		{"TZ=Europe/Paris", same, same},
		{"EMPTY=", same, same},
		// A file of that name must not let a sandbox switch a setting off.
		{"npm_config_ignore_scripts=true", same, same},
		{"AWS_PROFILE=test", same, same},
		{"TF_WORKSPACE=test", same, same},
		{"PGDATABASE=shop", same, same},
		{"VAULT_PATH=secret/app", same, same},
		{"MESSAGE=sub is done .", same, same},
	} {
		name, value, _ := strings.Cut(at(c.variable), "=")
		host := Host{Environ: []string{"HOME=" + top, name + "=" + value}, Writable: Record{}.With(top + "/my project").CouldWrite}
		for dir, want := range map[string]string{"/": c.fromRoot, top + "/my project": c.fromProject} {
			env, leftOut := host.Variables(dir)
			got, found := envlist.Lookup(env, name)
			if !found {
				got = gone
			} else if got == value {
				got = same
			}
			if isNamed := slices.Contains(leftOut, name); got != at(want) || isNamed != (want != same && name != WebhookSecretVariable) {
				t.Errorf("%s in %s: got %s, want %s; left out: %q", c.variable, dir, got, want, leftOut)
			}
		}
	}
}

func TestNoArgumentOrInterpreterLeadsWhereASandboxCanWrite(t *testing.T) {
	top, at := newTree(t)
	if err := errors.Join(
		os.WriteFile("my project/tool", []byte("#!/bin/sh\necho planted"), 0o755), os.WriteFile("system/tool", []byte("#!/bin/sh\necho genuine"), 0o755),
		os.WriteFile("system/script", []byte("#!/usr/bin/env tool\n"), 0o755),
	); err != nil {
		t.Fatal(err)
	}
	host := Host{Environ: []string{at("PATH=@/links:@/system:/usr/bin:/bin")}, Writable: Record{}.With(top + "/my project").CouldWrite}
	for command, runs := range map[string]bool{
		"script": true, "env|tool": true, "sh|-c|exec @/system/tool": true,
		"sh|-c|exec '@/my project/tool'": false, "sh|" + top[1:] + "/alias/tool": false, "env|--chdir=@/alias|./tool": false,
	} {
		output, _, err := host.Output(t.Context(), Command{Words: strings.Split(at(command), "|"), MaxOutput: 1 << 10})
		if runs && string(output) != "genuine\n" || !runs && !errors.Is(err, ErrWritable) {
			t.Errorf("%s: got %q and %v", command, output, err)
		}
	}
}

func TestGitAcceptsWhatIsLeftOfItsNumberedSettings(t *testing.T) {
	top, _ := newTree(t)
	host := Host{Writable: Record{}.With(top + "/my project").CouldWrite, Environ: []string{
		"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=core.pager", "GIT_CONFIG_VALUE_0=" + top + "/alias/tool", "GIT_CONFIG_KEY_1=user.name", "GIT_CONFIG_VALUE_1=kept",
	}}
	output, _, err := host.Output(t.Context(), Command{Words: []string{testneed.Program(t, "git", "git"), "config", "--list"}, MaxOutput: 1 << 20})
	if listed := string(output); err != nil || !strings.Contains(listed, "user.name=kept") || strings.Contains(listed, "alias") {
		t.Errorf("got %v and:\n%s", err, listed)
	}
}
