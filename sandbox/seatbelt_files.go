package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// Allowing and denying always name the same operations, or the order would not decide.
// A clone reads a file, and a hard link would be a way to write it by another name.
const (
	reading    = "file-read* file-clone process-exec"
	writing    = "file-write* file-link"
	connecting = "network-outbound"
)

func (p *profile) addFiles(plan Plan) error {
	p.heading("Files and Unix sockets: a later rule covers an earlier one")
	var writable []string
	for _, mount := range plan.Mounts {
		if err := p.addMount(mount, plan, writable); err != nil {
			return fmt.Errorf("%s: %w", mount.Path, err)
		}
		if mount.Kind == Writable {
			writable = append(writable, mount.Path)
		}
	}

	kindAt := kindFinder(plan.Mounts)
	onTheWay, pinned := map[string]bool{}, map[string]bool{}
	for _, mount := range plan.Mounts {
		folder := path.Dir(mount.Path)
		switch mount.Kind {
		case Symlink:
			onTheWay[mount.Path] = true
		case Writable:
			pinned[mount.Path] = true
		case ReadOnlyGlob, HiddenGlob:
			literal, _ := fsutil.GlobPrefix(mount.Path)
			folder = path.Dir(literal)
		}
		for ; folder != "/"; folder = path.Dir(folder) {
			if mount.isBind() && kindAt(mount.Path) == mount.Kind || mount.Kind == Symlink {
				onTheWay[folder] = true
			}
			if mount.Kind != Symlink && kindAt(folder) == Writable {
				pinned[folder] = true
			}
		}
	}
	p.heading("The folders and links on the way can be passed through, but not listed")
	p.rule("allow file-read-metadata", p.literals(onTheWay)...)
	p.heading("Rules go by path, so no folder above one may be moved away or put in place")
	p.rule("deny file-write-unlink file-write-create", p.literals(pinned)...)
	return nil
}

func (p *profile) literals(paths map[string]bool) (filters []string) {
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		filters = append(filters, p.filter("literal", name))
	}
	return filters
}

// kindFinder returns a function for the kind of the mount that shows at a path, leaving globs and links aside.
func kindFinder(mounts []Mount) func(name string) MountKind {
	positions := map[string]int{} // from 1
	for i, mount := range mounts {
		if mount.isBind() || mount.Kind == HiddenFolder || mount.Kind == HiddenFile {
			positions[mount.Path] = i + 1
		}
	}
	return func(name string) MountKind {
		last := 0
		for ; name != "/"; name = path.Dir(name) {
			last = max(last, positions[name])
		}
		if last == 0 {
			return ""
		}
		return mounts[last-1].Kind
	}
}

func (p *profile) addMount(mount Mount, plan Plan, writableSoFar []string) error {
	switch mount.Kind {
	case Symlink:
	case ReadOnly, Writable:
		if mount.Source != mount.Path {
			return fmt.Errorf("macOS cannot show %s in another place", mount.Source)
		}
		if mount.Path == "/" {
			return errors.New("it holds the host's terminals; grant the folders in it")
		}
		tree := p.filter("subpath", mount.Path)
		p.rule("allow "+reading, tree)
		if mount.Kind == Writable {
			p.rule("allow "+writing, tree)
		} else if slices.ContainsFunc(writableSoFar, func(other string) bool { return fsutil.Within(mount.Path, other) || fsutil.Within(other, mount.Path) }) {
			p.rule("deny "+writing, p.filter("literal", mount.Path), tree)
		}
		if mount.isDevice() {
			p.rule("allow file-ioctl", tree)
		}
		p.addSockets(mount, plan)
	case HiddenFolder, HiddenFile:
		tree := p.filter("subpath", mount.Path)
		p.rule("deny "+reading+" "+writing, p.filter("literal", mount.Path), tree)
		p.rule("deny "+connecting, "(remote unix-socket "+tree+")")
	case ReadOnlyGlob, HiddenGlob:
		expression, err := globExpression(mount.Path)
		if err != nil {
			return err
		}
		if mount.Kind == ReadOnlyGlob {
			p.rule("deny "+writing, p.filter("regex", expression))
		} else {
			p.rule("deny "+reading+" "+writing, p.filter("regex", expression))
			p.rule("deny "+connecting, "(remote unix-socket "+p.filter("path-regex", expression)+")")
		}
	default:
		return fmt.Errorf("macOS cannot make a mount of kind %q", mount.Kind)
	}
	return nil
}

// addSockets opens the granted sockets that a mount shows. Making one takes the right to write too.
func (p *profile) addSockets(mount Mount, plan Plan) {
	var open []string
	if plan.AllSockets || slices.ContainsFunc(plan.Sockets, func(socket string) bool { return fsutil.Within(mount.Path, socket) }) {
		open = []string{mount.Path}
	} else {
		open = slices.DeleteFunc(slices.Clone(plan.Sockets), func(socket string) bool { return !fsutil.Within(socket, mount.Path) })
	}
	for _, socket := range open {
		tree := p.filter("subpath", socket)
		p.rule("allow "+connecting, "(remote unix-socket "+tree+")")
		if mount.Kind == Writable {
			p.rule("allow network-bind network-inbound", "(local unix-socket "+tree+")")
		}
	}
}
