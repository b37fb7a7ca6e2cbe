package fileview

import (
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// noteWritable tells the record of this run, before any link is judged.
func (b *builder) noteWritable() {
	// The project counts even if it is read-only now: a repository brings its own links.
	b.trust = hosttrust.NewRecord(b.dirs.State, b.dirs.Cache).Using(b.files).With(b.root)
	var granted []string
	for _, path := range b.in.Settings.Filesystem.AllowWrite {
		if p := b.files.Resolve(path.Path); b.mayWrite(path) && b.trust.PlantedLink(p) == "" {
			granted = append(granted, p.Path)
		}
	}
	b.trust = b.trust.With(granted...)
}

// mayWrite keeps a settings file's allowWrite from undoing read-only mode.
func (b *builder) mayWrite(path config.Path) bool {
	return !b.readOnlyMode() || path.Optional || path.Source == "--write"
}

func (b *builder) addGrants() {
	var later []func()
	add := func(name string, path config.Path, level access.Level) {
		p := b.files.Resolve(path.Path)
		if p.Exists() && b.trust.PlantedLink(p) == "" {
			b.grantAsked(name, path, p, level)
			return
		}
		// It may turn out to be covered by another grant.
		later = append(later, func() {
			if b.Rules.At(p.Path).Level < level {
				b.noteUnusable(name, path, p)
			}
		})
	}
	for _, path := range b.in.Settings.Filesystem.AllowRead {
		add("allowRead", path, access.Read)
	}
	for _, path := range b.in.Settings.Filesystem.AllowWrite {
		if b.mayWrite(path) {
			add("allowWrite", path, access.Write)
		} else {
			b.notice("allowWrite %s (%s) is only readable in read-only mode; --write opens it for one run", path.Path, path.Source)
			add("allowWrite in read-only mode", path, access.Read)
		}
	}
	for _, check := range later {
		check()
	}
}

func (b *builder) noteUnusable(name string, path config.Path, p hosttrust.Resolved) {
	switch planted := b.trust.PlantedLink(p); {
	case p.Exists() && planted != "":
		b.notice("%s %s (%s) is not granted: a sandbox could have made the link %s; if you mean %s, grant that", name, path.Path, path.Source, planted, p.Path)
	case path.Optional:
	case p.Locked != "":
		b.notice("%s %s (%s) is not granted: you may not search %s", name, path.Path, path.Source, p.Locked)
	default:
		b.notice("%s %s (%s) is not granted: it does not exist; create it first", name, path.Path, path.Source)
	}
}

func isKernelPath(path string) bool {
	return fsutil.Within(path, "/proc") || fsutil.Within(path, "/dev") && !fsutil.Within(filepath.Dir(path), "/dev/shm")
}

func (b *builder) grantAsked(name string, path config.Path, p hosttrust.Resolved, level access.Level) bool {
	if isKernelPath(p.Path) {
		b.notice("%s %s (%s) is not granted: the sandbox has a /dev and a /proc of its own; --device grants a device", name, path.Path, path.Source)
		return false
	}
	rule := access.Rule{Path: p.Path, Effect: access.Grant, Level: level, Name: name, Source: path.Source}
	b.keepLinks(p)
	if p.Path == "/" {
		// One mount of it all would bring the host's /proc, /dev, /run and /tmp.
		b.grantEntries(rule, func(entry string) bool { return isKernelPath(entry) || entry == "/run" || entry == "/tmp" })
		return true
	}
	b.Rules.Add(rule)
	b.asked = append(b.asked, rule)
	return true
}

// grantEntries grants what a folder holds, and not the folder.
func (b *builder) grantEntries(rule access.Rule, except func(path string) bool) {
	folder := rule.Path
	entries, err := os.ReadDir(folder)
	if err != nil {
		b.notice("%s is not granted in full: %v", rule, err)
	}
	for _, entry := range entries {
		rule.Path = filepath.Join(folder, entry.Name())
		switch seen := b.files.Lstat(rule.Path); {
		case seen.Err != nil || except(rule.Path):
		case seen.Target != "":
			b.links[rule.Path] = seen.Target
		default:
			b.Rules.Add(rule)
		}
	}
}

// grantImplicit shows something that nobody named, if that is safe, and reports whether it is now visible.
func (b *builder) grantImplicit(name string, p hosttrust.Resolved) bool {
	switch {
	case !p.Exists() || isKernelPath(p.Path):
		return false
	case b.trust.PlantedLink(p) != "":
		return b.visible(p.Path)
	case b.visible(p.Path):
	case b.holdsPrivateFolder(p.Path):
		return false
	default:
		b.Rules.Add(access.Rule{Path: p.Path, Effect: access.Grant, Level: access.Read, Name: name, Source: builtIn, Implicit: true})
	}
	b.keepLinks(p)
	return true
}

// keepLinks makes a path work inside as it was spelled. The files themselves
// are in one place only, so a limit holds under every spelling.
func (b *builder) keepLinks(p hosttrust.Resolved) {
	for _, l := range p.Links {
		b.links[l.Path] = l.Target
	}
}

func (b *builder) addSockets() {
	for _, path := range b.in.Settings.Network.AllowUnixSockets {
		p := b.files.Resolve(path.Path)
		if !p.Exists() || b.trust.PlantedLink(p) != "" {
			b.noteUnusable("allowUnixSockets", path, p)
		} else if b.grantAsked("allowUnixSockets", path, p, access.Read) {
			b.Plan.Sockets = append(b.Plan.Sockets, p.Path)
		}
	}
}

// noteOverruled reports the grants that a limit takes away whole.
func (b *builder) noteOverruled() {
	for _, rule := range b.asked {
		if verdict := b.Rules.At(rule.Path); verdict.Level < rule.Level {
			b.notice("%s is overruled by %s", rule, verdict.Rule)
		}
	}
	var sockets []string
	for _, socket := range b.Plan.Sockets {
		if b.visible(socket) {
			sockets = append(sockets, socket)
		}
	}
	b.Plan.Sockets = sockets
}
