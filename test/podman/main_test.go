//go:build linux

// Package podman_test runs real podman containers, rootful and rootless, in the test network.
package podman_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// tunVariable names the descriptor of a mount that is to become the test network's /dev/net.
const tunVariable = "EGRESSBOX_TEST_TUN"

func TestMain(m *testing.M) {
	if info, err := os.Stat("/dev/net/tun"); err == nil && info.Mode()&0o006 == 0 && os.Getenv(tunVariable) == "" {
		// Without it, only the rootless tests with a network fail, and slirp4netns says why.
		if mount, err := ownTunFolder(); err == nil {
			os.Setenv(tunVariable, strconv.Itoa(mount))
		}
	}
	testnet.Main(m)
}

// ownTunFolder returns a mount that is attached nowhere, and holds a tun node with the mode that udev would
// give it. slirp4netns needs that, and no node can be made once the tests are in a user namespace.
func ownTunFolder() (int, error) {
	tmpfs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(tmpfs)
	if err := unix.FsconfigCreate(tmpfs); err != nil {
		return 0, err
	}
	mount, err := unix.Fsmount(tmpfs, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(mount)
	if err := errors.Join(unix.Mknodat(mount, "tun", unix.S_IFCHR, int(unix.Mkdev(10, 200))), unix.Fchmodat(mount, "tun", 0o666, 0)); err != nil {
		return 0, err
	}
	return unix.FcntlInt(uintptr(mount), unix.F_DUPFD, 100) // clear of those that testnet passes on
}

// prepareMachine makes the test network a host for podman. It must be called only in there.
var prepareMachine = sync.OnceValue(func() error {
	if err := protectCgroups(); err != nil {
		return fmt.Errorf("making the cgroups read-only: %w", err)
	}
	if mount, err := strconv.Atoi(os.Getenv(tunVariable)); err == nil {
		if err := errors.Join(unix.MoveMount(mount, "", unix.AT_FDCWD, "/dev/net", unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Close(mount)); err != nil {
			return fmt.Errorf("mounting /dev/net: %w", err)
		}
	}
	// podman keeps locks and caches in these, whatever it is told.
	for _, dir := range []string{"/dev/shm", "/var/lib", "/var/cache"} {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=1777"); err != nil {
			return fmt.Errorf("covering %s: %w", dir, err)
		}
	}
	hook, err := os.ReadFile("../../packaging/podman/egressbox.json")
	if err != nil {
		return err
	}
	const ids = "tester:100000:65536\n"
	return errors.Join(
		os.Mkdir(hooksDir, 0o755),
		os.WriteFile(hooksDir+"/egressbox.json", []byte(strings.Replace(string(hook), "/usr/bin/egressbox", binary, 1)), 0o644),
		os.WriteFile("/etc/subuid", []byte(ids), 0o644),
		os.WriteFile("/etc/subgid", []byte(ids), 0o644),
		// The bridges of netavark 1.4 change their hardware address as containers come and go, which cuts the others off.
		os.WriteFile("/proc/sys/net/ipv4/conf/all/arp_notify", []byte("1"), 0),
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))
})

// protectCgroups keeps podman from changing the machine's cgroups, and shows it only version 2, since crun refuses a mix.
func protectCgroups() error {
	const root = "/sys/fs/cgroup"
	if err := unix.MountSetattr(unix.AT_FDCWD, root, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	if mounts, err := os.ReadFile("/proc/self/mounts"); err != nil || !strings.Contains(string(mounts), " "+root+"/unified ") {
		return err
	}
	return unix.Mount(root+"/unified", root, "", unix.MS_BIND, "")
}
