package testnet

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// moveToDisk covers the empty folder dir with one on a disk, until the test ends.
// A sandbox treats temporary folders specially, so the home cannot just lie in one.
func moveToDisk(t T, dir string) {
	t.Helper()
	candidates := []string{os.TempDir(), "/var/tmp"}
	found := slices.IndexFunc(candidates, isOnDisk)
	if found < 0 {
		missing(t, "neither "+candidates[0]+" nor /var/tmp is on a disk; set TMPDIR to a folder that is")
	}
	private, err := os.MkdirTemp(candidates[found], "egressbox-test-home")
	must(t, err)
	t.Cleanup(func() {
		if err := errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.RemoveAll(private)); err != nil {
			t.Errorf("testnet: %v", err)
		}
	})
	home := filepath.Join(private, "home")
	must(t, os.Mkdir(home, 0o755))
	must(t, unix.Mount(home, dir, "", unix.MS_BIND, ""))
}

// isOnDisk refuses a container's overlayfs too, which cannot hold the writes of another.
func isOnDisk(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil &&
		!slices.Contains([]uint32{unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}, uint32(stat.Type))
}
