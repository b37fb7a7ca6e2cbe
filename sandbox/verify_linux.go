package sandbox

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// bwrap follows links, and another sandbox could swap one in while this one is
// being built. So the host notes what each mount should show, and init checks it.

func expectations(mounts []Mount) ([]expectation, error) {
	var expected []expectation
	covered := map[string]bool{}
	for _, mount := range slices.Backward(mounts) {
		hidden := covered["/"]
		for name := mount.Path; name != "/"; name = path.Dir(name) {
			hidden = hidden || covered[name]
		}
		covered[mount.Path] = true
		switch {
		case hidden:
		case mount.isBind():
			found, err := inspect(mount.Source)
			if err != nil {
				return nil, report{reportNotConfined, err.Error()}
			}
			found.Path, found.ReadOnly = mount.Path, mount.Kind == ReadOnly
			expected = append(expected, found)
		case mount.Kind == HiddenFile, mount.Kind == HiddenFolder:
			expected = append(expected, expectation{Path: mount.Path, ReadOnly: true})
		}
	}
	return expected, nil
}

func verifyMounts(expected []expectation) error {
	for _, want := range expected {
		got, err := inspect(want.Path)
		if err != nil {
			return err
		}
		isOther := want.Inode != 0 && (got.Device != want.Device || got.Inode != want.Inode)
		if isOther || want.ReadOnly && !got.ReadOnly {
			return fmt.Errorf("%s changed while the sandbox was being built; run the command again", want.Path)
		}
	}
	return nil
}

// inspect says what lies at a path, and refuses a path with a link in it.
func inspect(name string) (expectation, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return expectation{}, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	reached, err := pathOf(fd)
	if err != nil {
		return expectation{}, err
	}
	// Some file systems ignore case.
	if !strings.EqualFold(reached, name) {
		return expectation{}, fmt.Errorf("%s has become a link, to %s", name, reached)
	}
	var file unix.Stat_t
	var system unix.Statfs_t
	if err = unix.Fstat(fd, &file); err == nil {
		err = unix.Fstatfs(fd, &system)
	}
	if err != nil {
		return expectation{}, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return expectation{Path: name, Device: file.Dev, Inode: file.Ino, ReadOnly: system.Flags&unix.ST_RDONLY != 0}, nil
}
