//go:build linux

package system

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// serve starts a server that prints a line once it is ready, and returns that line.
func serve(t *testing.T, u *testnet.User, script string) string {
	t.Helper()
	server := u.Launch(u.Command("sh", "-ec", script))
	server.WaitFor("\n")
	return strings.TrimSpace(server.Stdout())
}

func grantSockets(u *testnet.User, inherit string, paths ...string) {
	u.WriteSettings(fmt.Sprintf(`{"environment": {"inherit": %q}, "network": {"allowUnixSockets": ["%s"]}}`, inherit, strings.Join(paths, `", "`)))
}

func TestTheClipboardWorksWithTheXSocketAndCookie(t *testing.T) {
	testneed.Program(t, "Xvfb", "xvfb")
	testneed.Program(t, "xsel", "xsel")
	testneed.Program(t, "xauth", "xauth")
	// /tmp is the machine's, where a real display may be.
	if err := os.Mkdir("/tmp/.X11-unix", 0o755); err == nil {
		t.Cleanup(func() { os.Remove("/tmp/.X11-unix") })
	}
	testkit.Must(t, unix.Mount("tmpfs", "/tmp/.X11-unix", "tmpfs", 0, "mode=1777"))
	t.Cleanup(func() { testkit.Must(t, unix.Unmount("/tmp/.X11-unix", unix.MNT_DETACH)) })
	u := testnet.NewUser(t, testnet.Ordinary).WithEnv("DISPLAY=:0")
	cookie := u.Path("~/cookie")
	u = u.WithEnv("XAUTHORITY=" + cookie)
	serve(t, u, `xauth -q add :0 . 00112233445566778899aabbccddeeff 2>/dev/null; exec Xvfb -displayfd 1 -auth ~/cookie -nolisten tcp -noreset -extension GLX -screen 0 64x64x8 2>/dev/null`)
	u.Exec("sh", "-c", "echo from the host | xsel -ib >/dev/null 2>&1").WantStatus(0)

	inside(u, "xsel -ob", "--read", cookie).WantFailure()
	grantSockets(u, "minimal", "/tmp/.X11-unix/X0")
	inside(u, "xsel -ob").WantFailure().WantStderr("add --read " + cookie)
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		inside(u.WithBackend(backend), `xsel -ob; getent hosts "$(uname -n)" >/dev/null`, "--read", cookie).WantStatus(0).WantStdout("from the host\n").WantAbsent("egressbox:")
	}
}

func TestTmuxAndDBusAreFoundOnlyWhenGranted(t *testing.T) {
	testneed.Program(t, "tmux", "tmux")
	testneed.Program(t, "dbus-daemon", "dbus")
	u := testnet.NewParallelUser(t)
	run := u.Mkdir("~/run")
	u.Symlink("run", "~/link")
	bus := serve(t, u, `exec dbus-daemon --session --nofork --print-address --address=unix:path=$HOME/link/bus`)
	u.Exec("tmux", "-S", run+"/tmux", "new-session", "-d", "-s", "outside", "cat").WantStatus(0)
	t.Cleanup(func() { u.Exec("tmux", "-S", run+"/tmux", "kill-server") })
	u = u.WithEnv("DBUS_SESSION_BUS_ADDRESS="+bus, "TMUX="+run+"/tmux,1,0", "TMUX_PANE=%0", "XDG_RUNTIME_DIR="+run)

	inside(u, `echo "[$DBUS_SESSION_BUS_ADDRESS$TMUX$TMUX_PANE$XDG_RUNTIME_DIR]"`).WantStdout("[]")
	for _, inherit := range []string{"safe", "minimal"} {
		u := u
		if inherit == "minimal" {
			u = u.WithBackend(testnet.Builtin)
		}
		grantSockets(u, inherit, run+"/bus", run+"/tmux")
		inside(u, `tmux display-message -p '#S'; dbus-send --session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames; touch $XDG_RUNTIME_DIR/lock; test $(stat -c %a $XDG_RUNTIME_DIR) = 700`).
			WantStatus(0).WantStdout("outside\n", `"org.freedesktop.DBus"`).WantAbsent("egressbox:")
	}
}

func TestAGrantBringsTheVariablesThatNameIt(t *testing.T) {
	u := testnet.NewParallelUser(t)
	run := u.Mkdir("~/run")
	for _, name := range []string{"wayland-1", "docker.sock", "other"} {
		listener, err := net.Listen("unix", run+"/"+name)
		testkit.Must(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	key := u.WriteFile("~/key.json", "{}")
	u = u.WithEnv("XDG_RUNTIME_DIR="+run, "WAYLAND_DISPLAY=wayland-1", "DOCKER_HOST=unix://"+run+"/docker.sock", "NVIM="+run+"/other",
		"GOOGLE_APPLICATION_CREDENTIALS="+key, "API_TOKEN="+key+"-and-more")
	grantSockets(u, "minimal", run+"/wayland-1", run+"/docker.sock")
	inside(u, `test -S $XDG_RUNTIME_DIR/$WAYLAND_DISPLAY; test -S ${DOCKER_HOST#unix://}; cat $GOOGLE_APPLICATION_CREDENTIALS; echo "[$NVIM$API_TOKEN]"`, "--read", key).
		WantStatus(0).WantStdout("{}[]")
	inside(u, `echo "[$GOOGLE_APPLICATION_CREDENTIALS]"`, "--read", "~").WantStdout("[]")
}

func TestLinksInTheSystemsFoldersLeadSomewhere(t *testing.T) {
	for _, folder := range []string{"/opt", "/srv", "/var/lib"} {
		testkit.Must(t, unix.Mount("tmpfs", folder, "tmpfs", 0, "mode=755"))
		t.Cleanup(func() { testkit.Must(t, unix.Unmount(folder, unix.MNT_DETACH)) })
	}
	testnet.NewUser(t, testnet.Root).Exec("sh", "-ec", `mkdir -p /srv/tool/bin /srv/data /srv/private/bin /var/lib/texmf /opt/deep
		printf '#!/bin/sh\necho tool\n' >/srv/tool/bin/tool; cp /srv/tool/bin/tool /srv/data/far; chmod +x /srv/tool/bin/tool /srv/data/far; chmod o-r /srv/private
		echo index >/var/lib/texmf/ls-R; ln -s /var/lib/texmf/ls-R /srv/data/far /opt/deep; ln -s /srv/tool /srv/data /srv/private /opt`).WantStatus(0)
	u := testnet.NewUser(t, testnet.Ordinary).WithEnv("PATH=" + os.Getenv("PATH") + ":/opt/deep")
	inside(u, `/opt/tool/bin/tool; cat /opt/deep/ls-R; ls /srv`).WantStatus(0).WantStdout("tool\nindex\ntool\n").WantAbsent("data").WantAbsent("private")

	u.Run("run", "cat", "/opt/data/far").WantFailure().WantStderr("add --read /opt/data")
	u.Run("run", "--read", "/opt/data", "cat", "/opt/data/far").WantStatus(0)
	u.Run("run", "far").WantStatus(127).WantStderr("add --read /opt/deep/far")
	u.Run("run", "--read", "/opt/deep/far", "far").WantStatus(0)
}
