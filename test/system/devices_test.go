//go:build linux

package system

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// makeDevices gives harmless nodes new names. A user namespace can make none, and /dev/shm is the one folder that every /dev has.
func makeDevices(t *testing.T, nodes map[string]string) {
	t.Helper()
	testkit.Must(t, unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { testkit.Must(t, unix.Unmount("/dev/shm", unix.MNT_DETACH)) })
	for path, source := range nodes {
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testkit.Must(t, os.WriteFile(path, nil, 0o644))
		testkit.Must(t, unix.Mount(source, path, "", unix.MS_BIND, ""))
	}
}

func TestOnlyGrantedDevicesWork(t *testing.T) {
	const dri = "/dev/shm/dri"
	makeDevices(t, map[string]string{
		dri + "/card0": "/dev/zero", dri + "/card1": "/dev/full", dri + "/terminal": "/dev/tty",
		"/dev/shm/nvidia0": "/dev/zero", "/dev/shm/nvidia1": "/dev/zero", "/dev/shm/nvidiactl": "/dev/null",
	})
	testkit.Must(t, os.Mkdir(dri+"/by-path", 0o755))
	testkit.Must(t, os.Symlink("../card0", dri+"/by-path/first"))
	testkit.Must(t, os.WriteFile(dri+"/plain", nil, 0o644))
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		inside(u, `cd `+dri+`; head -c3 by-path/first | od -An -tx1; echo x >card0; echo x >card1 || echo full; echo *
			test -d /sys/class; test ! -e /sys/firmware; touch -c card0 2>/dev/null && [ $(id -u) = 0 ] || echo kept`, "--device", dri).
			WantStatus(0).WantStdout("00 00 00\nfull\nby-path card0 card1\nkept\n").WantStderr("terminal (--device) is not granted: it would open the host's terminals")
		inside(u, `echo /dev/shm/*`, "--device", "/dev/shm/nvidia0").WantStdout("/dev/shm/nvidia0 /dev/shm/nvidiactl\n")

		u.WriteFile(".egressbox/sandbox.json", `{"filesystem": {"allowDevices": ["`+dri+`"], "denyRead": ["/dev/shm/nvidia0"]}}`)
		inside(u, `echo /dev/shm/*`, "--device", "/dev/shm/nvidia*", "--device", "/dev/shm/absent").WantStdout("/dev/shm/nvidia1 /dev/shm/nvidiactl\n").
			WantStderr("filesystem.allowDevices", "overruled by denyRead", "absent (--device) is not granted: the host has no device there")
	})
}

func TestOnlyPathsBelowDevAreDevices(t *testing.T) {
	u := testnet.NewParallelUser(t)
	for _, path := range []string{"/dev", "/dev/../etc", "dri", "/dev/["} {
		inside(u, "touch ran", "--device", path).WantStatus(125).WantStderr("--device", "below /dev")
	}
}
