package sandbox

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A socketSearch starts from the kernel's lists, so it walks no folder. They have only the names that sockets were bound under.
type socketSearch struct {
	plan  Plan
	binds []int // indexes of the plan's mounts
	host  mountTable
	// folders has each folder that a socket was bound in, without links; "" if it is out of reach.
	folders map[string]string
	listed  map[string]bool
	found   map[socketMask]bool
}

// findHostSockets returns masks, in the order of their paths, for the sockets that are bound and not granted.
func findHostSockets(plan Plan) ([]socketMask, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	own, others, err := listNetworks()
	if err != nil {
		return nil, err
	}
	s := &socketSearch{plan: plan, host: parseMountTable(table), folders: map[string]string{}, listed: map[string]bool{}, found: map[socketMask]bool{}}
	places := []string{plan.Dir}
	for i, mount := range plan.Mounts {
		if mount.isBind() {
			s.binds, places = append(s.binds, i), append(places, mount.Source)
		}
	}
	// A container is handed a socket as a mount, and sees nothing of its server.
	for _, m := range s.host {
		if m.path != "/" {
			s.try(m.point)
		}
	}
	if strays := slices.DeleteFunc(own.names, s.tryAsBound); len(strays) > 0 {
		s.tryEndings(strays, append(places, own.workingFolders()...))
	}
	for _, other := range others {
		s.tryEndings(other.names, s.sharedWith(other))
	}
	return slices.SortedFunc(maps.Keys(s.found), func(a, b socketMask) int { return strings.Compare(a.path, b.path) }), nil
}

// tryAsBound reports whether the name still leads to a socket, or to a place that is closed to this user.
func (s *socketSearch) tryAsBound(name string) bool {
	// These mean something only to the process that used them.
	if !path.IsAbs(name) || fsutil.Within(name, "/proc") || fsutil.Within(name, "/dev/fd") {
		return false
	}
	spelled, base := path.Split(name)
	folder := s.resolve(spelled)
	if folder == "" {
		return false
	}
	var file unix.Stat_t
	err := unix.Lstat(path.Join(folder, base), &file)
	isThere := err == nil && file.Mode&unix.S_IFMT == unix.S_IFSOCK
	for _, alias := range s.host.pathsOf(s.host.originOf(path.Join(folder, base))) {
		s.try(alias)
		// Servers such as ssh bind a temporary name, and then link or rename it.
		if !isThere || file.Nlink > 1 {
			s.tryAllIn(path.Dir(alias))
		}
	}
	return isThere || errors.Is(err, unix.EACCES)
}

func (s *socketSearch) resolve(folder string) string {
	resolved, known := s.folders[folder]
	if !known {
		resolved, _ = filepath.EvalSymlinks(folder)
		s.folders[folder] = resolved
	}
	return resolved
}

// sharedWith returns the host's folders that the processes of another network can write, or are working in.
func (s *socketSearch) sharedWith(other network) (places []string) {
	working := other.workingFolders()
	for _, table := range other.mountTables() {
		for _, m := range table {
			if m.writable {
				places = append(places, s.host.pathsOf(m.origin)...)
			}
		}
		for _, folder := range working {
			places = append(places, s.host.pathsOf(table.originOf(folder))...)
		}
	}
	return places
}

// tryEndings is for names that begin in a folder that we do not know, or pass through links that we cannot read.
func (s *socketSearch) tryEndings(names, places []string) {
	endings := map[string]bool{}
	for _, name := range names {
		for more := true; more; _, name, more = strings.Cut(name, "/") {
			endings[strings.TrimLeft(name, "/")] = true
		}
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		for ending := range endings {
			s.try(path.Join(place, ending))
		}
	}
}

func (s *socketSearch) isBound(name string) bool {
	return slices.ContainsFunc(s.binds, func(i int) bool { return fsutil.Within(name, s.plan.Mounts[i].Source) })
}

func (s *socketSearch) tryAllIn(folder string) {
	if s.listed[folder] || !s.isBound(folder) {
		return
	}
	s.listed[folder] = true
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrPermission) {
		s.maskLocked(folder)
	}
	for _, entry := range entries {
		if entry.Type() == fs.ModeSocket {
			s.try(path.Join(folder, entry.Name()))
		}
	}
}

// try masks a path of the host, if that is a socket.
func (s *socketSearch) try(name string) {
	if !s.isBound(name) {
		return
	}
	var file unix.Stat_t
	if err := unix.Lstat(name, &file); errors.Is(err, unix.EACCES) {
		s.maskLocked(path.Dir(name))
	} else if err == nil && file.Mode&unix.S_IFMT == unix.S_IFSOCK {
		s.mask(HiddenFile, name)
	}
}

// maskLocked hides the folder that keeps us out, if it is the user's: one run could have locked it, and the next could unlock it.
func (s *socketSearch) maskLocked(folder string) {
	var info unix.Stat_t
	err := unix.Stat(folder, &info)
	if errors.Is(err, unix.EACCES) && folder != "/" {
		s.maskLocked(path.Dir(folder))
	} else if resolved := s.resolve(folder); err == nil && int(info.Uid) == os.Geteuid() && resolved != "" {
		s.mask(HiddenFolder, resolved)
	}
}

func (s *socketSearch) mask(kind MountKind, name string) {
	folder := s.resolve(path.Dir(name))
	if folder == "" {
		return
	}
	name = path.Join(folder, path.Base(name))
	for _, i := range s.binds {
		bind := s.plan.Mounts[i]
		if !fsutil.Within(name, bind.Source) {
			continue
		}
		mask := socketMask{kind, rebase(name, bind.Source, bind.Path), i}
		locked, isOwn := lockedToRoot(folder, bind.Source)
		if locked != "" && !isOwn || !s.plan.leavesOpen(mask.path, i) {
			continue
		} else if locked != "" {
			mask.kind, mask.path = HiddenFolder, rebase(locked, bind.Source, bind.Path)
		}
		s.found[mask] = true
	}
}

// leavesOpen reports whether a socket that the mount of this index brings is neither granted nor covered.
func (p Plan) leavesOpen(socket string, index int) bool {
	isWithin := func(folder string) bool { return fsutil.Within(socket, folder) }
	return !slices.ContainsFunc(p.Sockets, isWithin) &&
		!slices.ContainsFunc(p.Mounts[index+1:], func(m Mount) bool { return isWithin(m.Path) }) &&
		(p.Mounts[index].Path != "/" || !isWithin("/dev") && !isWithin("/proc"))
}

// lockedToRoot returns the first folder on the way that root enters only by a capability, which it lacks inside. No mask can be made below that.
func lockedToRoot(folder, from string) (locked string, isOwn bool) {
	if os.Geteuid() != 0 {
		return "", false
	}
	groups, _ := os.Getgroups()
	for groups = append(groups, os.Getegid()); fsutil.Within(folder, from) && folder != "/"; folder = path.Dir(folder) {
		var info unix.Stat_t
		if unix.Stat(folder, &info) != nil {
			continue
		}
		needed := uint32(unix.S_IXOTH)
		if info.Uid == 0 {
			needed = unix.S_IXUSR
		} else if slices.Contains(groups, int(info.Gid)) {
			needed = unix.S_IXGRP
		}
		if info.Mode&needed == 0 {
			locked, isOwn = folder, info.Uid == 0
		}
	}
	return locked, isOwn
}
