package project

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// maxIgnoreSize bounds one file of patterns.
const maxIgnoreSize = 256 << 10

// Ignores tells which paths git ignores, by the work tree's files as they are now. The
// paths need not exist. They are relative to the root, with slashes. In doubt, none is ignored.
type Ignores struct {
	root string
	// tracked holds the index's paths in lower case, since the file system may not tell cases apart.
	tracked map[string]bool
	folders map[string]*ignoreFolder
}

// An Exclusion says why git ignores a path.
type Exclusion struct {
	// Top is the path or folder above it that Pattern matched.
	Top string
	// Pattern is as written, after the folder of its file.
	Pattern string
}

type ignoreFolder struct {
	parent *ignoreFolder
	// prefix is the folder's path and a slash, or empty for the root.
	prefix   string
	patterns []ignorePattern
	excluded Exclusion
	// isReal: the work tree has this folder, through no link.
	isReal bool
	// isOpaque: its own repository or the index speaks for all in it, or its patterns cannot be read.
	isOpaque bool
}

type ignorePattern struct {
	written, glob                  string
	negated, anchored, foldersOnly bool
}

// IgnoreFile returns the user's own file of patterns, unless a sandbox could have chosen or written it.
func (p Project) IgnoreFile(home string, getenv func(string) string, couldWrite func(path string) bool) (file string) {
	var search func([]UserSetting)
	search = func(settings []UserSetting) {
		for _, s := range settings {
			if s.Holds && s.is("core", "excludesfile") {
				file = s.Value
			}
			search(s.Included)
		}
	}
	search(p.User(UserHost{Home: home, Getenv: getenv, Trusted: func(string) bool { return false }, Refuse: func(path, _ string) error {
		if couldWrite(path) {
			return fs.ErrPermission
		}
		return nil
	}}).Settings)
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = filepath.Join(home, rest)
	}
	isOverridden := slices.ContainsFunc(readConfig(filepath.Join(p.CommonDir, "config")), func(s Setting) bool { return s.is("core", "excludesfile") })
	if isOverridden || !filepath.IsAbs(file) || couldWrite(file) {
		return ""
	}
	return file
}

// Ignores reads the index. userFile is the user's own file of patterns, if any.
func (p Project) Ignores(userFile string) *Ignores {
	top := &ignoreFolder{isReal: true, isOpaque: true}
	i := &Ignores{root: p.Root, tracked: map[string]bool{}, folders: map[string]*ignoreFolder{".": top}}
	if p.GitDir == "" {
		return i
	}
	paths, err := indexPaths(p.GitDir, true)
	for _, name := range paths {
		i.tracked[strings.ToLower(strings.TrimSuffix(name, "/"))] = true // a sparse index lists folders
	}
	top.isOpaque = err != nil
	for _, file := range []string{userFile, filepath.Join(p.CommonDir, "info", "exclude")} {
		if real, err := filepath.EvalSymlinks(file); file != "" && err == nil {
			top.read(real)
		}
	}
	top.read(filepath.Join(p.Root, ".gitignore"))
	return i
}

// Find reports whether git ignores a path, and why.
func (i *Ignores) Find(name string, isFolder bool) (Exclusion, bool) {
	var found Exclusion
	if parent := i.folder(path.Dir(name)); !parent.isOpaque && !i.tracked[strings.ToLower(name)] {
		found = parent.match(name, isFolder)
	}
	return found, found.Top != ""
}

func (i *Ignores) folder(name string) *ignoreFolder {
	if known := i.folders[name]; known != nil {
		return known
	}
	parent, onDisk := i.folder(path.Dir(name)), filepath.Join(i.root, filepath.FromSlash(name))
	f := &ignoreFolder{parent: parent, prefix: name + "/", isOpaque: parent.isOpaque || i.tracked[strings.ToLower(name)], excluded: parent.match(name, true)}
	i.folders[name] = f
	if parent.isReal && !f.isOpaque && f.excluded.Top == "" {
		info, err := os.Lstat(onDisk)
		if f.isReal = err == nil && info.IsDir(); f.isReal {
			_, err := os.Lstat(filepath.Join(onDisk, ".git"))
			f.isOpaque = err == nil
			f.read(filepath.Join(onDisk, ".gitignore"))
		}
	}
	return f
}

// match judges a path directly in the folder. The last pattern of the nearest file decides.
func (f *ignoreFolder) match(name string, isFolder bool) Exclusion {
	if f.excluded.Top != "" {
		return f.excluded
	}
	for ; f != nil; f = f.parent {
		for _, pattern := range slices.Backward(f.patterns) {
			subject := path.Base(name)
			if pattern.anchored {
				subject = name[len(f.prefix):]
			}
			switch {
			case pattern.foldersOnly && !isFolder, !doublestar.MatchUnvalidated(pattern.glob, subject):
			case pattern.negated:
				return Exclusion{}
			default:
				return Exclusion{Top: name, Pattern: f.prefix + strings.TrimPrefix(pattern.written, "/")}
			}
		}
	}
	return Exclusion{}
}

func (f *ignoreFolder) read(file string) {
	content, err := fsutil.ReadSmallNoFollow(file, maxIgnoreSize)
	if err != nil && !fsutil.IsAbsent(err) {
		f.isOpaque = true // it may take back what another file says
	}
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		if pattern, ok := parseIgnorePattern(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")); ok {
			f.patterns = append(f.patterns, pattern)
		}
	}
}

func parseIgnorePattern(line string) (p ignorePattern, ok bool) {
	if p.written = strings.TrimRight(line, " "); strings.HasSuffix(p.written, `\`) && p.written != line {
		p.written += " "
	}
	if p.written == "" || p.written[0] == '#' {
		return p, false
	}
	text, negated := strings.CutPrefix(p.written, "!")
	text, p.foldersOnly = strings.CutSuffix(text, "/")
	p.negated, p.anchored = negated, strings.Contains(text, "/")
	// For git, braces are plain, and a/** is not a itself.
	p.glob = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(text, "/"))
	if strings.HasSuffix(p.glob, "/**") {
		p.glob += "/*"
	}
	if strings.Contains(p.glob, "[:") || !doublestar.ValidatePattern(p.glob) {
		p.glob = "**" // what is not understood ignores nothing, and takes back everything
		return p, negated
	}
	return p, true
}
