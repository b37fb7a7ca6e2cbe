//go:build linux

package fileview

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/sandbox"
)

func TestRules(t *testing.T) {
	type list = []string
	for name, c := range map[string]struct {
		tree, read, write, denyRead, denyWrite, want list
		dir, notice, refusal                         string
		readOnly, existingOnly                       bool
	}{
		"defaults": {
			tree: list{".ssh/id", "code/other/f", "code/app/.egressbox/"},
			want: list{"write code/app/new", "read code/app/.egressbox/x", "none .ssh/id", "none code/other/f", "none .cache/x", "read /usr/bin", "none /run/x", "none /etc/shadow"},
		},
		"read-only":                 {readOnly: true, want: list{"read code/app/f"}},
		"read-only over allowWrite": {readOnly: true, write: list{"code/app"}, want: list{"read code/app/f"}, notice: "only readable"},
		"grants add up":             {tree: list{"data/out/"}, read: list{"data", "code/app"}, write: list{"data/out"}, want: list{"read data/f", "write data/out/f", "write code/app/f", "none data2"}},
		"deny wins":                 {tree: list{"data/in/"}, write: list{"data/in"}, denyRead: list{"data"}, want: list{"none data/in"}, notice: "overruled by denyRead"},
		"deny by link":              {tree: list{"data/key", "data/f", "alias -> data"}, read: list{"data"}, denyRead: list{"alias/key"}, want: list{"none data/key", "read data/f"}},
		"grant by link":             {tree: list{"data/key", "data/f", "alias -> data"}, read: list{"alias"}, denyRead: list{"data/key"}, want: list{"none alias/key", "read alias/f", "read data/f"}},
		"link in the project":       {tree: list{".ssh/id", "code/app/out -> ~/.ssh"}, write: list{"code/app/out"}, want: list{"none .ssh/id"}, notice: "could have made the link"},
		"harmless link":             {tree: list{"code/app/build/", "code/app/out -> build"}, write: list{"code/app/out"}, want: list{"write code/app/out/f"}},
		"link in another grant":     {tree: list{".ssh/id", "data/in -> ~/.ssh"}, read: list{"data/in"}, write: list{"data"}, want: list{"none .ssh/id"}, notice: "could have made the link"},
		"absent grant":              {read: list{"nothing"}, want: list{"none nothing"}, notice: "does not exist"},
		"dangling and looping":      {tree: list{"code/app/a -> a", "code/app/.egressbox -> gone"}, denyRead: list{"code/app/a"}, want: list{"write code/app/f", "read code/app/gone"}},
		"device":                    {write: list{"/dev/null"}, notice: "of its own"},
		"home as working folder":    {tree: list{"f"}, dir: ".", want: list{"none f"}, notice: "never a project"},
		"root as working folder":    {dir: "/", want: list{"none /var"}, notice: "never a project"},
		"home granted":              {tree: list{".cache/"}, dir: ".", write: list{"."}, want: list{"write f", "none .cache/pip", "none .config/egressbox/sandbox.json", "none .local/state/egressbox/token"}},
		"all granted":               {read: list{"/"}, want: list{"read /var", "none /run/x", "none /proc/1", "none /etc/shadow"}},
		"own folder granted":        {tree: list{".config/egressbox/"}, write: list{".config/egressbox"}, want: list{"none .config/egressbox/x"}, notice: "egressbox's own"},
		"dotfile in the project":    {tree: list{"code/app/s.json", ".config/egressbox/sandbox.json -> ~/code/app/s.json"}, want: list{"none code/app/s.json"}},
		"dangling dotfile":          {tree: list{".config/egressbox/sandbox.json -> ~/code/app/s.json"}, refusal: "could create"},
		"replaceable own link":      {tree: list{"dot/", ".config/egressbox -> ~/dot"}, write: list{".config"}, refusal: "could replace the link"},
		"denied working folder":     {denyRead: list{"."}, refusal: "is hidden by denyRead"},
		"glob in writable":          {denyRead: list{"code/app/**/.env"}, refusal: "globsMatchExistingOnly"},
		"glob from above":           {tree: list{"code/app/.env"}, denyWrite: list{"code/*/.env"}, refusal: "globsMatchExistingOnly"},
		"brackets in a name":        {denyRead: list{"code/app/{a,[id]}"}, refusal: "for a bracket in a name"},
		"glob elsewhere":            {tree: list{"data/a.pem", "data/a.txt"}, read: list{"data"}, denyRead: list{"data/*.pem", "*.key"}, want: list{"none data/a.pem", "read data/a.txt"}},
		"glob of a whole folder":    {tree: list{"code/app/k/f"}, denyRead: list{"code/app/k/**"}, want: list{"none code/app/k/new"}},
		"glob of what exists": {
			tree: list{"code/app/.env", "code/app/a/b/.env", "code/app/a/x/y.pem", "code/app/a/f"}, existingOnly: true, denyRead: list{"**/{.env,x/*.pem}"},
			want: list{"none code/app/.env", "none code/app/a/b/.env", "none code/app/a/x/y.pem", "write code/app/a/f"},
		},
		"bad glob": {denyRead: list{"*["}, refusal: "not a valid glob"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, c.tree...)
			*h.fs = config.Filesystem{AllowRead: h.paths(c.read...), AllowWrite: h.paths(c.write...), DenyRead: h.paths(c.denyRead...), DenyWrite: h.paths(c.denyWrite...), GlobsMatchExistingOnly: c.existingOnly}
			if c.readOnly {
				h.in.Settings.Isolation.Mode.Value = config.ReadOnly
			}
			if c.dir != "" {
				h.dir = c.dir
			}
			v, err := h.try()
			if c.refusal != "" {
				h.mentions(list{fmt.Sprint(err)}, c.refusal)
				return
			}
			h.must(err)
			h.mentions(v.Notices, c.notice)
			h.expect(v, slices.DeleteFunc(c.want, func(line string) bool { return line == "none /etc/shadow" && !fsutil.CanRead("/etc/shadow") })...)
			_, notices := h.run(v, "true")
			h.mentions(notices, "")
		})
	}
}

func TestExplainAgreesWithTheSandbox(t *testing.T) {
	folders := []string{"code", "code/app", "code/app/a", "code/app/a/b", "code/lib", "data", "data/x", "data/x/y", ".cache", ".cache/z", ".config/egressbox", "alias", "alias/y"}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		h := newHost(t, "data/x/", "alias -> data/x")
		var files []string
		for _, folder := range folders {
			files = append(files, folder+"/f")
			h.make(folder + "/f = host")
		}
		pick := func() (names []string) {
			for range random.IntN(4) {
				names = append(names, slices.Concat(folders[2:], files, []string{"code"})[random.IntN(2*len(folders)-1)])
			}
			return names
		}
		*h.fs = config.Filesystem{AllowRead: h.paths(pick()...), AllowWrite: h.paths(pick()...), DenyWrite: h.paths(pick()...),
			DenyRead: h.paths(slices.DeleteFunc(pick(), func(name string) bool { return name == "code" })...)}
		v := h.build()
		got, _ := h.run(v, `cd; for f in `+strings.Join(files, " ")+`; do
			if ! grep -qs host $f; then echo none $f; elif (: >>$f) 2>/dev/null; then echo write $f; else echo read $f; fi; done`)
		if h.expect(v, strings.Split(strings.TrimSpace(got), "\n")...); t.Failed() {
			t.Fatalf("seed %d: %+v", seed, *h.fs)
		}
	}
}

func listing(h *host) (names []string) {
	h.must(filepath.WalkDir(h.home, func(path string, _ fs.DirEntry, err error) error {
		names = append(names, path)
		return err
	}))
	return names
}

func TestHomeAndProjectAreLeftAlone(t *testing.T) {
	h := newHost(t, "code/app/a/b/key")
	h.in.Dirs.State, h.in.Dirs.Cache = t.TempDir(), t.TempDir()
	h.fs.DenyRead, h.fs.Caches = h.paths("code/app/a/b/key", "code/app/absent/key", ".aws"), h.paths(".npm")
	before := listing(h)
	v := h.build()
	if made, _ := os.ReadDir(h.in.Dirs.Cache); len(made) > 0 {
		t.Errorf("Build made %v", made)
	}
	h.run(v, `no 'cat a/b/key'; no 'mv a/b a/c'; no 'mv a c'; no 'rm a/b/key'; touch a/f ~/f ~/.npm/f /tmp/f; rm a/f`)
	if after := listing(h); !slices.Equal(before, after) {
		t.Errorf("before %q, after %q", before, after)
	}
}

func TestOwnFilesAreOutOfReach(t *testing.T) {
	h := newHost(t, "code/app/conf/my.json", "code/app/hook.key")
	h.fs.AllowWrite = h.paths(".")
	h.in.Settings.Files.User, h.in.Settings.Approvals.WebhookSecretFile = h.path("code/app/conf/my.json"), h.path("code/app/hook.key")
	h.run(h.build(), `touch ~/f ~/.config/f; cat conf/my.json
		no 'touch ~/.config/egressbox/sandbox.json'; no 'mv ~/.config ~/c'; no 'ls ~/.local/state/egressbox'; no 'ls ~/.cache/egressbox'
		no 'echo >conf/my.json'; no 'mv conf c'; no 'cat hook.key'`)
}

func TestLinksOfEarlierRunsDoNotWiden(t *testing.T) {
	for name, first := range map[string]func(*host){
		"project": func(h *host) { h.dir = "work/data" },
		"parent":  func(h *host) { h.dir = "work" },
		"--write": func(h *host) { h.fs.AllowWrite = h.paths("work/data") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, ".ssh/id", "work/data/", "tools/bin/t")
			first(h)
			h.run(h.build(), `ln -s ~/.ssh ~/work/data/in; ln -s ~/work ~/work/data/up; mkdir ~/work/data/bin; ln -s ~/.ssh/id ~/work/data/bin/t`)
			h.dir, *h.fs = "code/app", config.Filesystem{AllowRead: h.paths("work/data/in")}
			h.in.Environ = append(h.in.Environ, "PATH="+h.path("work/data/in")+":"+h.path("work/data/bin"))
			v := h.build()
			h.expect(v, "none .ssh/id", "read work/data/bin")
			h.mentions(v.Notices, "on PATH is not shown")
			for path, want := range map[string]bool{"work/data/bin/git": true, "work/data/in/id": true, "code/app/bwrap": true, "tools/bin/t": false, "/usr/bin/env": false} {
				if v.Trust.CouldWrite(h.path(path)) != want {
					t.Errorf("CouldWrite(%s) is not %v", path, want)
				}
			}
			h.dir = "work/data/in"
			_, err := h.try()
			h.mentions([]string{fmt.Sprint(err)}, "reached through")
			h.dir = "work/data/up"
			if _, err := h.try(); (err == nil) != (name == "parent") {
				t.Errorf("a link to the parent: %v", err)
			}
		})
	}
}

func TestAProjectThatMovedIsReachedByItsOldName(t *testing.T) {
	h := newHost(t)
	h.run(h.build(), `cd ..; no 'rmdir app'; no 'mv app old'`)
	h.must(os.Rename(h.path("code/app"), h.path("moved")))
	h.make("code/app -> ../moved")
	h.run(h.build(), `touch ~/code/app/f; ls ~/moved/f`)
}

func TestALockedFolderStaysDenied(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("no folder is locked to root")
	}
	for _, entry := range []string{"code/app/a/key", "code/app/**/key"} {
		h := newHost(t, "code/app/a/key")
		h.must(os.Chmod(h.path("code/app/a"), 0))
		h.fs.DenyRead, h.fs.GlobsMatchExistingOnly = h.paths(entry), true
		h.run(h.build(), `no 'chmod 700 a'; no 'cat a/key'; touch f`)
		h.must(os.Chmod(h.path("code/app/a"), 0o700))
	}
}

func TestAHomeThatCannotBeWritten(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("no folder is locked to root")
	}
	h := newHost(t)
	h.must(os.Chmod(h.home, 0o500))
	_, notices := h.run(h.build(), `touch f ~/f ~/.cache/f`)
	h.mentions(notices, "XDG_STATE_HOME")
	h.must(os.Chmod(h.home, 0o700))
	h.must(os.MkdirAll(h.in.Dirs.State, 0o700))
	h.must(os.Chmod(h.in.Dirs.State, 0o500))
	h.mentions([]string{fmt.Sprint(h.build().Prepare())}, "permission denied")
}

func TestCachesLastAndArePrivate(t *testing.T) {
	h := newHost(t, ".cache/pip/f = host", ".cache/models/big/f = model", "code/other/", ".ssh/")
	h.fs.Caches = h.paths(".npm", ".npm/inner", ".cache/go-build")
	h.run(h.build(), `no 'cat ~/.cache/pip/f'; touch ~/.cache/a ~/.npm/b; ln -s ~/.ssh ~/.cache/models; no 'mv ~/.npm ~/x'`)
	h.fs.AllowRead = h.paths(".cache/models/big")
	h.run(h.build(), `ls ~/.cache/a ~/.npm/b; test ! -L ~/.cache/models; grep model ~/.cache/models/big/f`)
	h.in.Settings.Isolation.Mode.Value = config.ReadOnly
	h.run(h.build(), `no 'ls ~/.cache/a'; touch ~/.cache/a`)
	h.in.Settings.Isolation.Mode.Value, h.dir = config.WorkspaceWrite, "code/other"
	h.run(h.build(), `no 'ls ~/.cache/a'; no 'ls ~/.npm/b'`)
}

func TestToolsUnderHome(t *testing.T) {
	const script = " = #!/bin/sh\ncat "
	h := newHost(t,
		".nvm/versions/node/v22/lib/node_modules/npm/cli"+script+"~/.nvm/versions/node/v22/include/h", ".nvm/versions/node/v22/include/h",
		".nvm/versions/node/v22/bin/npm -> ../lib/node_modules/npm/cli", ".nvm/versions/node/v22/etc/npmrc",
		".pyenv/shims/py"+script+"~/.pyenv/versions/3/f", ".pyenv/versions/3/f",
		".cargo/bin/rustup"+script+"~/.rustup/settings.toml", ".cargo/bin/cargo -> rustup", ".cargo/credentials.toml", ".rustup/settings.toml",
		"sdk/go/bin/go"+script+"~/sdk/go/src/f", "sdk/go/src/f", "sdk/go/VERSION", "sdk/go/pkg/tool/",
		".local/share/pipx/venvs/b/bin/black"+script+"~/.local/share/pipx/venvs/b/bin/python", ".local/share/pipx/venvs/b/pyvenv.cfg",
		".local/share/pipx/venvs/b/bin/python -> ~/py/bin/python3", "py/bin/python3", "py/lib/os.py",
		".local/bin/black -> ../share/pipx/venvs/b/bin/black", ".local/share/keyrings/k",
		"stuff/one"+script+"/dev/null", "stuff/notes", ".local/bin/one -> ~/stuff/one", ".local/bin/dir -> ~/stuff", ".local/bin/gone -> nowhere")
	path := "PATH=/usr/bin:/bin"
	for _, entry := range []string{".nvm/versions/node/v22/bin", ".pyenv/shims", ".cargo/bin", "sdk/go/bin", ".local/bin", "."} {
		path = "PATH=" + h.path(entry) + ":" + path[5:]
	}
	h.in.Environ = append(h.in.Environ, path)
	v := h.build()
	h.mentions(v.Notices, "holds more than tools")
	h.expect(v, "none .cargo/credentials.toml", "none .nvm/versions/node/v22/etc/npmrc", "none .local/share/keyrings/k", "none stuff/notes", "read py/lib/os.py", "read .cargo/bin/cargo")
	h.run(v, `npm; py; cargo; go; black; one; no 'cat ~/.cargo/credentials.toml'; no 'touch ~/.local/bin/x'`)
}

func TestSystemFoldersOnPathAreNotSearched(t *testing.T) {
	b := &builder{View: newHost(t).build(), in: Input{Environ: []string{"PATH=/usr/bin:/bin"}}, files: hosttrust.Walker{}}
	if b.addTools(); len(b.files) > 10 {
		t.Errorf("looked at %d paths", len(b.files))
	}
}

func TestGeneratedFiles(t *testing.T) {
	for name, tree := range map[string][]string{
		"plain":   {"etc/resolv.conf", "etc/hosts", "etc/nsswitch.conf"},
		"WSL2":    {"etc/resolv.conf -> ../mnt/wsl/resolv.conf", "mnt/wsl/resolv.conf", "etc/hosts", "etc/nsswitch.conf"},
		"NixOS":   {"etc/resolv.conf -> ../run/gone", "etc/static -> ../store/etc", "etc/hosts -> static/hosts", "store/etc/hosts -> ../hosts", "store/hosts", "etc/nsswitch.conf"},
		"absent":  {"etc/hosts"},
		"useless": {"etc/resolv.conf -> resolv.conf", "etc/hosts -> /dev/null", "etc/nsswitch.conf -> gone"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, append(tree, "etc/passwd", "etc/other", "etc/shadow")...)
			h.in.systemRoot, h.in.Generated = h.home, map[string][]byte{"/run/egressbox/ca.pem": []byte("ca")}
			h.run(h.build(), `cd ~/etc; grep 127.0.0.1 resolv.conf; grep egressbox hosts; grep dns nsswitch.conf; grep ":$(id -u):" passwd
				cat other /run/egressbox/ca.pem; no 'cat shadow'; no 'echo >hosts'`)
		})
	}
}

func TestAnEmptySecretCostsNoMount(t *testing.T) {
	h := newHost(t, "etc/shadow", "etc/gshadow", "etc/ssl/private/")
	h.must(os.Truncate(h.path("etc/gshadow"), 0))
	h.in.systemRoot = h.home
	h.expect(h.build(), "none etc/shadow", "read etc/gshadow", "read etc/ssl/private")
}

func TestReplacedProject(t *testing.T) {
	h := newHost(t, "code/app/a/key", "copy/a/key", "code/app/out/", "copy/out/", "alias -> code/app")
	h.fs.DenyWrite, h.fs.AllowWrite, h.fs.GlobsMatchExistingOnly = h.paths("code/app/a/key", "alias/*.lock"), h.paths("code", "code/app/out"), true
	h.in.ProjectMount = &sandbox.Mount{Kind: sandbox.Writable, Source: h.path("copy")}
	v := h.build()
	h.run(v, `touch f a/f out/f; no 'echo >a/key'; no 'mv a b'`)
	if written, _ := filepath.Glob(h.path("code/app/*/f")); len(written) > 0 {
		t.Errorf("the host got %v", written)
	}
	protected := v.Protected()
	for name, want := range map[string]bool{".git/config": true, ".egressbox": true, "a/key": true, "x.lock": true, "a/x.lock": false, "f": false} {
		if path := h.path("code/app/" + name); (protected.HasPath(path) || protected.HasGlob(path)) != want {
			t.Errorf("%s: want protected = %t", name, want)
		}
	}
}

func TestRootInAnotherUsersProject(t *testing.T) {
	h := newHost(t)
	if err := os.Chown(h.path("code/app"), os.Getuid()+1, -1); err != nil {
		t.Skip("only root can give a folder away")
	}
	h.mentions(h.build().Notices, "belongs to user 1")
}

func TestSocketsAndVariables(t *testing.T) {
	h := newHost(t)
	t.Chdir(h.home)
	agent, err := net.Listen("unix", "agent")
	h.must(err)
	defer agent.Close()
	h.in.Environ = append(h.in.Environ, "SSH_AUTH_SOCK="+h.path("agent"), "TMPDIR=/tmp/"+strings.Repeat("x", 200), "XDG_RUNTIME_DIR=/run/user/1", "XDG_CACHE_HOME="+h.path(".cache"))
	want := []string{"HOME=" + h.home, "PATH=/usr/bin:/bin", "PWD=" + h.path("code/app"), "TMPDIR=/tmp", "XDG_CACHE_HOME=" + h.path(".cache")}
	if v := h.build(); !slices.Equal(v.Plan.Env, want) || v.Plan.Sockets != nil {
		t.Errorf("got %q and %q", v.Plan.Env, v.Plan.Sockets)
	}
	h.in.Settings.Network.AllowUnixSockets = h.paths("agent")
	v := h.build()
	h.mentions(v.Plan.Sockets, h.path("agent"))
	h.run(v, `test -S "$SSH_AUTH_SOCK"`)
	h.fs.DenyRead = h.paths("agent")
	if v := h.build(); !slices.Equal(v.Plan.Env, want) || v.Plan.Sockets != nil {
		t.Errorf("denied: got %q and %q", v.Plan.Env, v.Plan.Sockets)
	}
}

func FuzzExpandBraces(f *testing.F) {
	for _, seed := range []string{"/a/{b,c/{d,e}}", `\{[{]}`, "{,}{", "{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		alternatives, _ := expandBraces(pattern[:min(len(pattern), 200)])
		for _, alternative := range alternatives {
			if firstBraces(alternative) != nil {
				t.Errorf("%q is left", alternative)
			}
		}
	})
}

func BenchmarkBuild(b *testing.B) {
	h := newHost(b, "code/app/.git/HEAD", "code/app/.git/objects/", "code/app/.git/refs/", ".local/bin/t", ".cargo/bin/rustup", ".rustup/")
	h.in.Environ = append(h.in.Environ, "PATH="+h.path(".local/bin")+":"+h.path(".cargo/bin")+":/usr/local/bin:/usr/bin:/bin")
	for b.Loop() {
		b.ReportMetric(float64(len(h.build().Plan.Mounts)), "mounts")
	}
}
