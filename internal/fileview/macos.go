package fileview

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/gitguard"
	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// Not /System whole, since /System/Volumes/Data is another way to every user's files.
var macSystemFolders = [...]string{
	"/usr", "/bin", "/sbin", "/opt", "/nix", "/run/current-system", "/etc",
	"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/System/iOSSupport",
	"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
	"/Library/Preferences/com.apple.dt.Xcode.plist", "/Applications/Xcode.app",
	"/var/db/dyld", "/var/db/oah", "/var/db/timezone", "/var/select",
}

var macScratchFolders = [...]string{"/tmp", "/var/tmp", "/var/run", "/var/folders"}

// maxSeatbeltPaths is below maxMounts, since each path is an argument of sandbox-exec.
const maxSeatbeltPaths = 2000

// macDataFolders lie in system folders, and hold the data of Homebrew's and MacPorts' servers.
var macDataFolders = [...]string{"/opt/homebrew/var", "/usr/local/var", "/opt/local/var"}

var macSecrets = [...]string{"master.passwd", "kcpassword"}

// BuildForMacOS is what [Build] does on macOS, and works on any Unix. Seatbelt can only
// allow or deny the host's own paths, so what Linux mounts in their place goes in a runDir.
func BuildForMacOS(in Input) (*View, error) {
	names := hosttrust.NewSpeller(in.sameFile)
	in = respellInput(names, in)
	if fsutil.Within(names.Spell(hosttrust.Resolve(in.Dirs.Home).Path), in.Project.Root) {
		// Under another spelling, home passed for a project.
		in.Project = project.Project{Dir: in.Project.Dir, AsTyped: in.Project.AsTyped}
	}
	in.Settings.Filesystem.GlobsMatchExistingOnly = true // a rule of the profile holds the rest
	b := newBuilder(in)
	b.runDir = newRunDir(b.files.Resolve(in.systemRoot + "/tmp").Path)
	b.runDir.sameFile = in.sameFile
	b.addMacPrivateFolders()
	b.addMacSystem()
	if err := b.addRules(); err != nil {
		return nil, err
	}
	b.protectAbsentControlFiles()
	b.Rules = respellRules(names, &b.Rules)
	if err := b.renderInPlace(); err != nil {
		return nil, err
	}
	b.addEnvironment()
	b.Plan.TrustService, b.Plan.FileEvents = in.Settings.Isolation.AllowTrustService, in.Settings.Isolation.AllowFileEvents
	return b.View, nil
}

func (b *builder) addMacPrivateFolders() {
	b.scratch = nil
	for _, folder := range macScratchFolders {
		b.scratch = append(b.scratch, b.addPrivate(b.in.systemRoot+folder, "scratch folder", false))
	}
	for _, folder := range macDataFolders {
		b.addPrivate(b.in.systemRoot+folder, "servers' data", true)
	}
	b.addPrivate(b.in.systemRoot+hosttrust.DataVolume, "second way to the files", false)
	if b.home = b.runDir.home(); b.files.Resolve(b.dirs.Home).Path != "/" {
		b.home = b.addPrivate(b.dirs.Home, "home folder", true)
	}
}

func (b *builder) addMacSystem() {
	for _, folder := range macSystemFolders {
		b.grantImplicit("system folder", b.files.Resolve(b.in.systemRoot+folder))
	}
	// git, cc and python3 in /usr/bin only pass on to the chosen developer tools.
	for _, choice := range []string{b.in.systemRoot + "/var/db/xcode_select_link", b.in.systemRoot + "/var/select/developer_dir", b.getenv("DEVELOPER_DIR")} {
		if !filepath.IsAbs(choice) {
			continue
		}
		p := b.files.Resolve(choice)
		if app, _, ok := strings.Cut(p.Path+"/", ".app/"); b.grantImplicit("developer tools", p) && ok {
			b.grantImplicit("developer tools", b.files.Resolve(app+".app"))
		}
	}
	if self, err := os.Executable(); err == nil {
		b.grantImplicit("ssh's ProxyCommand", b.files.Resolve(self))
	}
}

// protectAbsentControlFiles denies what Linux can only set aside afterwards.
func (b *builder) protectAbsentControlFiles() {
	if b.cleanup.Git == nil {
		return
	}
	for _, folder := range b.cleanup.Git.Folders {
		for _, name := range gitguard.ControlFiles {
			if path := filepath.Join(folder, name); fsutil.IsAbsent(b.files.Lstat(path).Err) {
				b.protect(path, "git control file")
			}
		}
	}
}

// renderInPlace turns the rules into mounts that leave each path where it is.
func (b *builder) renderInPlace() error {
	levels := map[string]access.Level{}
	for _, rule := range b.Rules.All() {
		levels[rule.Path] = b.Rules.At(rule.Path).Level
	}
	b.runDir.persistent = slices.Concat(b.missing, slices.Sorted(maps.Values(b.caches)))
	absent := map[string]bool{}
	for _, l := range b.limits {
		for _, onTheWay := range l.links {
			levels[onTheWay.Path] = min(access.Read, b.Rules.At(onTheWay.Path).Level)
		}
		if l.absent {
			absent[l.Path], absent[b.inClone(l.Path)] = true, true
			b.missing = append(b.missing, l.Path) // held, though it does not exist
		}
	}
	if b.replaced {
		if err := b.moveToClone(levels); err != nil {
			return err
		}
	}
	b.fillRunDir(levels)

	mounts := layout{}
	var globs []sandbox.Mount
	for _, path := range slices.Sorted(maps.Keys(levels)) {
		level := levels[path]
		if level == mounts.around(path).level {
			continue
		}
		mounts[path] = inPlace(path, level, level == access.None && b.files.Resolve(path).IsFile())
		b.Plan.Mounts = append(b.Plan.Mounts, mounts[path].Mount)
		if absent[path] && level < mounts.around(path).level {
			// It has no spelling on disk yet, and could be made in any case of letters.
			globs = append(globs, globMount(fsutil.EscapeGlob(path), level))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(b.links)) {
		switch verdict := b.Rules.At(path); {
		case verdict.Level > access.None:
		case verdict.Rule.Effect == access.Limit:
			delete(b.links, path)
		default:
			b.Plan.Mounts = append(b.Plan.Mounts, sandbox.Mount{Kind: sandbox.Symlink, Path: path, Source: b.links[path]})
		}
	}
	asked, err := b.globMounts()
	b.Plan.Mounts = slices.Concat(b.Plan.Mounts, globs, asked)
	if len(b.Plan.Mounts) > maxSeatbeltPaths {
		err = cmp.Or(err, fmt.Errorf("the file rules cover %d paths, and %d is the most; deny whole folders instead of many files", len(b.Plan.Mounts), maxSeatbeltPaths))
	}
	return err
}

func globMount(glob string, level access.Level) sandbox.Mount {
	if level == access.None {
		return sandbox.Mount{Kind: sandbox.HiddenGlob, Path: glob}
	}
	return sandbox.Mount{Kind: sandbox.ReadOnlyGlob, Path: glob}
}

// globMounts spells each glob from its real folder, since Seatbelt sees no other.
func (b *builder) globMounts() (mounts []sandbox.Mount, _ error) {
	for _, rule := range b.Rules.Globs {
		alternatives, err := expandBraces(rule.Path)
		if err != nil {
			return nil, err
		}
		for _, alternative := range alternatives {
			base, rest := doublestar.SplitPattern(alternative)
			base = b.files.Resolve(base).Path
			for _, folder := range slices.Compact([]string{base, b.inClone(base)}) {
				mounts = append(mounts, globMount(filepath.Join(fsutil.EscapeGlob(folder), rest), rule.Level))
			}
		}
	}
	return mounts, nil
}

// underGlobs lowers a verdict by the globs, which on macOS hold for files that do not exist yet.
func (v *View) underGlobs(path string, verdict access.Verdict) access.Verdict {
	if v.runDir == nil {
		return verdict
	}
	for _, rule := range v.Rules.Globs {
		if rule.Level < verdict.Level && protect.New(nil, []string{rule.Path}).HasGlob(path) {
			verdict = access.Verdict{Level: rule.Level, Rule: rule}
		}
	}
	return verdict
}

// inClone returns the path that stands in for one of the project under --overlay.
func (b *builder) inClone(path string) string {
	if !b.replaced || !fsutil.Within(path, b.root) {
		return path
	}
	return b.clone() + path[len(b.root):]
}

func (b *builder) clone() string { return b.files.Resolve(b.in.ProjectMount.Source).Path }

// moveToClone gives the clone the project's rules. The project stays readable,
// for the absolute paths in a virtual environment and the like.
func (b *builder) moveToClone(levels map[string]access.Level) error {
	if b.in.ProjectMount.Kind != sandbox.Writable {
		return fmt.Errorf("macOS cannot put a mount of kind %q over the project", b.in.ProjectMount.Kind)
	}
	for path, level := range maps.Clone(levels) {
		if fsutil.Within(path, b.root) {
			levels[b.inClone(path)], levels[path] = level, min(level, access.Read)
		}
	}
	b.Plan.Dir = b.inClone(b.Plan.Dir)
	b.notice("with --overlay on macOS the command works at another path, and %s itself is read-only", b.root)
	return nil
}
