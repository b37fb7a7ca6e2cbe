package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// errNoNamespaces wraps the kernel's refusal to make the namespaces.
var errNoNamespaces = errors.New("cannot make namespaces")

func startBuiltin() (*launcher, error) {
	if started := useStandby(Builtin, (*standby).hasTheHostsMounts); started != nil {
		return started, nil
	}
	return spawnBuiltin()
}

func spawnBuiltin() (*launcher, error) {
	// Go starts all other programs so. With a user namespace it would copy this whole process, to map the ids before the exec.
	const sharedMemory = unix.CLONE_VM | unix.CLONE_VFORK
	started, err := spawnLauncher([]string{"/proc/self/exe", initArgument}, &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP | sharedMemory,
		// Init drops these before the command starts. Overlayfs keeps its mounter's
		// rights for its own work, and needs the last three.
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN},
		Pdeathsig:   syscall.SIGKILL,
	})
	if err == nil {
		if err = mapOwnIDs(started.pid); err != nil {
			started.discard()
			started = nil
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != unix.EMFILE {
		return nil, fmt.Errorf("%w: %w", errNoNamespaces, err)
	}
	return started, err
}

// mapOwnIDs must come before init is sent its setup. Until then init needs no id.
func mapOwnIDs(pid int) error {
	same := func(id int) string { return fmt.Sprintf("%d %[1]d 1\n", id) }
	for _, entry := range [][2]string{{"uid_map", same(os.Geteuid())}, {"setgroups", "deny"}, {"gid_map", same(os.Getegid())}} {
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, entry[0]), []byte(entry[1]), 0); err != nil {
			return errors.Unwrap(err)
		}
	}
	return nil
}

// While the view is built, the root is a staging area that holds both trees.
const (
	hostRoot = "/host"
	viewRoot = "/view"
)

// buildView runs in init, and leaves it with the plan's files as its root.
func buildView(request setup) error {
	defer unix.Umask(unix.Umask(0o022))
	if request.Plan.changesHostname() {
		if err := unix.Sethostname([]byte(request.Plan.Hostname)); err != nil {
			return os.NewSyscallError("sethostname", err)
		}
	}
	if err := enterStagingArea(); err != nil {
		return err
	}
	before, after := splitAtRoot(request.Plan.Mounts)
	if err := makeMounts(before); err != nil {
		return err
	}
	if err := makeDev(request.Console); err != nil {
		return err
	}
	if err := makeProc(); err != nil {
		return err
	}
	if err := makeMounts(after); err != nil {
		return err
	}
	for _, socket := range request.Masked {
		if err := maskSocket(socket); err != nil {
			return fmt.Errorf("cannot close the host's socket %s: %w", socket, err)
		}
	}
	if len(before) == 0 {
		if err := unix.MountSetattr(unix.AT_FDCWD, viewRoot, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return os.NewSyscallError("mount_setattr", err)
		}
	}
	return enterView()
}

func enterStagingArea() error {
	// Any folder would do: once it is the root, what it covered shows again under hostRoot.
	const stage = "/tmp"
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := unix.Mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0755"); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := errors.Join(os.Mkdir(stage+hostRoot, 0o755), os.Mkdir(stage+viewRoot, 0o755)); err != nil {
		return err
	}
	if err := unix.PivotRoot(stage, stage+hostRoot); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := os.Symlink(hostRoot+"/proc", "/proc"); err != nil {
		return err
	}
	return makeMount(Mount{Kind: Scratch, Path: "/"})
}

func enterView() error {
	if err := os.Chdir(viewRoot); err != nil {
		return err
	}
	// This stacks the staging area on top of the view, from where it can be taken off.
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return os.NewSyscallError("umount", err)
	}
	return os.Chdir("/")
}

var deviceNodes = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

func makeDev(console string) error {
	mounts := []Mount{
		{Kind: Scratch, Path: "/dev"},
		{Kind: Symlink, Path: "/dev/fd", Source: descriptorFolder},
		{Kind: Symlink, Path: "/dev/stdin", Source: descriptorPath(0)},
		{Kind: Symlink, Path: "/dev/stdout", Source: descriptorPath(1)},
		{Kind: Symlink, Path: "/dev/stderr", Source: descriptorPath(2)},
		{Kind: Symlink, Path: "/dev/ptmx", Source: "pts/ptmx"},
	}
	for _, node := range deviceNodes {
		mounts = append(mounts, Mount{Kind: Writable, Path: node, Source: node})
	}
	if console != "" {
		mounts = append(mounts, Mount{Kind: Writable, Path: "/dev/console", Source: console})
	}
	if err := makeMounts(mounts); err != nil {
		return err
	}
	if err := os.Mkdir(viewRoot+"/dev/shm", 0o755); err != nil {
		return err
	}
	return mountNew("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620")
}

func makeProc() error {
	if err := mountNew("proc", "/proc", unix.MS_NOEXEC|unix.MS_NODEV, ""); err != nil {
		return fmt.Errorf("cannot mount proc: %w", err)
	}
	if !mustCoverProc() {
		return nil
	}
	for _, name := range append(rootsProcFolders(), "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus") {
		// Not every kernel has them all.
		if err := bindMount(viewRoot+name, name, unix.MOUNT_ATTR_RDONLY); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot protect %s: %w", name, err)
		}
	}
	return nil
}
