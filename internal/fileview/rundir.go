package fileview

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
)

// A runDir is a real folder that lasts for one run on macOS. It holds the
// command's home, its temporary files, and the generated files.
type runDir struct {
	folder string
	// files and links are by their paths in it.
	files map[string][]byte
	links map[string]string
	// persistent are egressbox's folders elsewhere that have to exist.
	persistent []string
	created    bool
	// mavenSettings is the one among files that waits for the proxy's port, or "".
	mavenSettings string
	// sameFile is [Input]'s.
	sameFile func(a, b string) bool
}

// newRunDir does not use the host's TMPDIR, which would leave too little of a socket's 104 bytes of path.
func newRunDir(parent string) *runDir {
	name := "egressbox-" + strings.ToLower(rand.Text()[:10])
	return &runDir{folder: filepath.Join(parent, name), files: map[string][]byte{}, links: map[string]string{}}
}

func (d *runDir) home() string { return filepath.Join(d.folder, "home") }
func (d *runDir) temp() string { return filepath.Join(d.folder, "tmp") }

// Location returns where the command finds one of [Input.Generated].
func (v *View) Location(generated string) string {
	if v.runDir == nil {
		return generated
	}
	return filepath.Join(v.runDir.folder, "files", generated)
}

// emptyHome returns the path of the sandbox's own home.
func (b *builder) emptyHome() string {
	if b.runDir == nil {
		return b.home
	}
	return b.runDir.home()
}

func (b *builder) inEmptyHome(path string) string { return b.runDir.home() + path[len(b.home):] }

// fillRunDir decides what the runDir holds, and adds the access to it.
func (b *builder) fillRunDir(levels map[string]access.Level) {
	d := b.runDir
	levels[d.folder], levels[d.home()], levels[d.temp()] = access.Read, access.Write, access.Write
	b.Plan.Sockets = append(b.Plan.Sockets, d.home(), d.temp())
	for path, content := range b.in.Generated {
		d.files[b.Location(path)] = content
	}
	for _, store := range b.caches {
		levels[store] = access.Write
	}
	b.addMavenSettings()
	for _, path := range slices.Sorted(maps.Keys(b.made)) {
		if b.fitsEmptyHome(path) {
			d.files[b.inEmptyHome(path)], levels[b.inEmptyHome(path)] = b.made[path], access.Read
		} else {
			b.notice("your settings in %s do not apply inside: on macOS a copy can stand only in the sandbox's home, and not in a kept folder", path)
		}
	}
	clear(b.made) // none stands at the host's path
	if b.writable(b.home) {
		return // the real one serves
	}

	targets := b.homeLinks()
	for _, path := range slices.Sorted(maps.Keys(targets)) {
		outer := filepath.Dir(path)
		for outer != b.home && targets[outer] == "" {
			outer = filepath.Dir(outer)
		}
		if outer == b.home {
			d.links[b.inEmptyHome(path)] = targets[path]
		} else if b.caches[outer] != "" && targets[path] == path && !b.isLinkedIntoStore(path, outer) {
			b.notice("%s is granted, but only by that path: in the sandbox's home, %s is the project's own cache", path, outer)
		}
	}
}

// isLinkedIntoStore reports whether an agent's kept folder gets a link that leads to a path in the host's.
func (b *builder) isLinkedIntoStore(path, cache string) bool {
	for name, planted := range b.agents.seeds[b.caches[cache]] {
		if planted.Link != "" && fsutil.Within(path, filepath.Join(cache, name)) {
			return true
		}
	}
	return false
}

// fitsEmptyHome reports whether a file can be made for a path, with no link to a kept folder on the way.
func (b *builder) fitsEmptyHome(path string) bool {
	return fsutil.Within(path, b.home) && !b.writable(b.home) && b.inStore(path) == ""
}

// inStore returns where on the host a path in a kept folder lies, or "".
func (b *builder) inStore(path string) string {
	for folder := path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if store := b.caches[folder]; store != "" {
			return store + path[len(folder):]
		}
	}
	return ""
}

// addMavenSettings makes room for [View.NameProxy]. Maven takes a proxy's password from no other place.
func (b *builder) addMavenSettings() {
	if !b.hasPreset("maven") {
		return
	}
	path := b.files.Resolve(filepath.Join(b.dirs.Home, ".m2", "settings.xml")).Path
	if b.visible(path) || !b.fitsEmptyHome(path) {
		b.notice("Maven has no network: on macOS it learns of the proxy from a copy of %s, so neither grant nor keep that file", path)
		return
	}
	if b.made[path] == nil {
		b.made[path] = []byte("<settings/>\n")
	}
	b.runDir.mavenSettings = b.inEmptyHome(path)
}

// NameProxy tells the tools that ignore the proxy variables, where nothing
// captures their traffic. It comes after [View.Prepare], and before any command.
func (v *View) NameProxy(address netip.AddrPort, password string) error {
	if v.runDir == nil || v.runDir.mavenSettings == "" {
		return nil
	}
	path := v.runDir.mavenSettings
	content, err := packagetool.WithMavenProxy(v.runDir.files[path], address, password)
	if err == nil {
		err = errors.Join(os.Remove(path), os.WriteFile(path, content, 0o400))
	}
	if err != nil {
		return fmt.Errorf("cannot tell Maven of the proxy: %w", err)
	}
	return nil
}

// homeLinks returns where each path of the real home should lead from the
// sandbox's own, so that programs find what is granted under $HOME.
func (b *builder) homeLinks() map[string]string {
	targets := map[string]string{}
	for _, rule := range b.Rules.All() {
		if rule.Effect == access.Grant && b.visible(rule.Path) {
			targets[rule.Path] = b.inClone(rule.Path)
		}
	}
	for path := range b.links {
		targets[path] = path
	}
	// A granted folder above a cache is linked entry by entry, to leave room for the cache.
	opened := map[string]bool{b.home: true}
	for cache := range b.caches {
		for folder := filepath.Dir(cache); fsutil.Within(folder, b.home); folder = filepath.Dir(folder) {
			opened[folder] = true
		}
	}
	for folder := range opened {
		if !b.visible(folder) {
			continue
		}
		entries, _ := os.ReadDir(folder) // what cannot be listed is still there by its real path
		for _, entry := range entries {
			if path := filepath.Join(folder, entry.Name()); b.visible(path) {
				targets[path] = b.inClone(path)
			}
		}
	}
	for path := range targets {
		if leadsTo := b.files.Resolve(path).Path; b.caches[leadsTo] != "" {
			targets[path] = b.caches[leadsTo]
		} else if leadsTo != path && (opened[leadsTo] || fsutil.Within(leadsTo, b.home) && !b.visible(leadsTo)) {
			// Such as a link into a dotfiles folder, where a copy stands in for the file.
			targets[path] = b.inEmptyHome(leadsTo)
		}
	}
	maps.Copy(targets, b.caches)
	maps.DeleteFunc(targets, func(path, _ string) bool { return opened[path] || !fsutil.Within(path, b.home) })
	return targets
}

func (d *runDir) create() error {
	// Others can write the folder above, so one that is already there is not ours.
	if err := os.Mkdir(d.folder, 0o700); err != nil {
		return err
	}
	d.created = true
	root, err := os.OpenRoot(d.folder)
	if err != nil {
		return err
	}
	defer root.Close()
	inRoot := func(path string) string { return path[len(d.folder)+1:] }
	err = errors.Join(root.Mkdir(inRoot(d.home()), 0o700), root.Mkdir(inRoot(d.temp()), 0o700))
	for path, content := range d.files {
		err = errors.Join(err, root.MkdirAll(filepath.Dir(inRoot(path)), 0o700), root.WriteFile(inRoot(path), content, 0o400))
	}
	for path, target := range d.links {
		err = errors.Join(err, root.MkdirAll(filepath.Dir(inRoot(path)), 0o700), root.Symlink(target, inRoot(path)))
	}
	return err
}

// Discard removes what [View.Prepare] made for this run alone, even if that failed.
func (v *View) Discard() error {
	v.claimForNewRepository()
	v.use.End()
	if v.runDir == nil || !v.runDir.created {
		return nil
	}
	if err := fsutil.RemoveTree(v.runDir.folder); err != nil {
		return fmt.Errorf("cannot remove the sandbox's temporary files: %w; remove %s yourself", err, v.runDir.folder)
	}
	return nil
}
