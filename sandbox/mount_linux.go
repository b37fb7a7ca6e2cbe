package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// The built-in launcher's mounts. Every path is opened with links refused, and
// is then used only by its descriptor, so nothing can be swapped in between.

func makeMounts(mounts []Mount) error {
	for _, mount := range mounts {
		if err := makeMount(mount); err != nil {
			return fmt.Errorf("cannot make the %s mount at %s: %w", mount.Kind, mount.Path, err)
		}
	}
	return nil
}

const readOnly = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV

func makeMount(mount Mount) error {
	switch mount.Kind {
	case ReadOnly:
		return bindMount(hostRoot+mount.Source, mount.Path, readOnly)
	case Writable:
		if mount.isDevice() {
			return bindMount(hostRoot+mount.Source, mount.Path, 0)
		}
		return bindMount(hostRoot+mount.Source, mount.Path, unix.MOUNT_ATTR_NODEV)
	case Scratch:
		return mountNew("tmpfs", mount.Path, unix.MS_NODEV, "mode=0755")
	case HiddenFolder:
		return mountNew("tmpfs", mount.Path, unix.MS_NODEV|unix.MS_RDONLY, "mode=0")
	case HiddenFile:
		return bindMount(hostRoot+os.DevNull, mount.Path, readOnly)
	case Generated:
		staged, err := os.CreateTemp("/", "generated")
		if err != nil {
			return err
		}
		_, err = staged.Write(mount.Content)
		if err := errors.Join(err, staged.Chmod(0o444), staged.Close()); err != nil {
			return err
		}
		return bindMount(staged.Name(), mount.Path, readOnly)
	case Symlink:
		parent, err := openMountPoint(path.Dir(mount.Path), true)
		if err != nil {
			return err
		}
		defer unix.Close(parent)
		return unix.Symlinkat(mount.Source, parent, path.Base(mount.Path))
	case Overlay:
		return mountOverlay(mount)
	default:
		return errors.New("there is no such kind")
	}
}

// maskSocket shows a socket that nobody may use. It makes no file in the place of one that has gone since it was found.
func maskSocket(socket string) error {
	const staged = "/closed"
	if err := unix.Mknod(staged, unix.S_IFSOCK, 0); err != nil && !errors.Is(err, unix.EEXIST) {
		return os.NewSyscallError("mknod", err)
	}
	err := bindMountOn(staged, readOnly, func(bool) (int, error) { return openWithoutLinks(viewRoot + socket) })
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func bindMount(source, target string, attributes uint64) error {
	return bindMountOn(source, attributes, func(isFolder bool) (int, error) { return openMountPoint(target, isFolder) })
}

func bindMountOn(source string, attributes uint64, openTarget func(isFolder bool) (int, error)) error {
	from, err := openWithoutLinks(source)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	var info unix.Stat_t
	if err := unix.Fstat(from, &info); err != nil {
		return err
	}
	tree, err := unix.OpenTree(from, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_RECURSIVE|unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	to, err := openTarget(info.Mode&unix.S_IFMT == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", to, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

func mountNew(fileSystem, target string, flags uintptr, data string) error {
	to, err := openMountPoint(target, true)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	return unix.Mount(fileSystem, descriptorPath(to), fileSystem, flags|unix.MS_NOSUID, data)
}

func mountOverlay(mount Mount) error {
	data := "userxattr"
	for _, layer := range [][2]string{{"lowerdir", mount.Source}, {"upperdir", mount.Upper}, {"workdir", mount.Work}} {
		fd, err := openWithoutLinks(hostRoot + layer[1])
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		data += "," + layer[0] + "=" + descriptorPath(fd)
	}
	return mountNew("overlay", mount.Path, unix.MS_NODEV, data)
}

// openMountPoint opens a path of the view, and makes it first if need be.
func openMountPoint(target string, isFolder bool) (int, error) {
	fd, err := openWithoutLinks(viewRoot + target)
	if !errors.Is(err, unix.ENOENT) || target == "/" {
		return fd, err
	}
	parent, err := openMountPoint(path.Dir(target), true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if isFolder {
		err = unix.Mkdirat(parent, path.Base(target), 0o700) // as bwrap does; programs check that of XDG_RUNTIME_DIR
	} else {
		err = unix.Mknodat(parent, path.Base(target), unix.S_IFREG|0o444, 0)
	}
	if err != nil {
		return -1, err
	}
	return openWithoutLinks(viewRoot + target)
}

func openWithoutLinks(name string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return -1, errors.New("a part of the path has become a link")
	}
	return fd, os.NewSyscallError("openat2", err)
}
