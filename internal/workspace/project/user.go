package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// maxUserFiles also ends a cycle of includes.
const maxUserFiles = 64

// A UserHost is where the user's git config is read from.
type UserHost struct {
	Home   string
	Getenv func(string) string
	// Refuse says why a file may not be copied, or returns nil. namedBy is the file that includes it, if one does.
	// A file that is refused still demands a signature, and gives the name and email if namedBy is trusted.
	Refuse  func(path, namedBy string) error
	Trusted func(path string) bool
}

// User is the user's own git config, as far as it can bear on one project.
type User struct {
	// Settings are in git's order, with each plain include put in its place.
	Settings []UserSetting
	// Tops are the files that git looks for by itself.
	Tops []string
	// Files are those of Tops, and the includes that hold for the project.
	Files []string
	// Faults say which files were not read, or not whole.
	Faults []error
}

// A UserSetting is a setting, or an includeIf with what it includes.
type UserSetting struct {
	Setting
	// File holds it. It is empty for a default of git's that depends on the home folder.
	File string
	// Holds says that it is in force in the project itself, or is on some branch.
	Holds    bool
	Included []UserSetting
}

// User reads the user's git config. The conditions of includes are left for git
// to judge, and are spelled so that they mean the same from any file and home.
func (p Project) User(host UserHost) User {
	xdg := host.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(xdg) {
		xdg = filepath.Join(host.Home, ".config")
	}
	r := userReader{UserHost: host, project: p}
	r.Tops = []string{filepath.Join(xdg, "git", "config"), filepath.Join(host.Home, ".gitconfig")}
	if global := host.Getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(global) {
		r.Tops = []string{global}
	}
	r.Settings = []UserSetting{
		{Setting: Setting{Section: "core", Key: "excludesfile", Value: filepath.Join(xdg, "git", "ignore")}, Holds: true},
		{Setting: Setting{Section: "core", Key: "attributesfile", Value: filepath.Join(xdg, "git", "attributes")}, Holds: true},
	}
	for _, path := range r.Tops {
		r.Settings = append(r.Settings, r.read(path, "", true)...)
	}
	return r.User
}

type userReader struct {
	User
	UserHost
	project Project
	reads   int
}

func (r *userReader) read(path, namedBy string, holds bool) (settings []UserSetting) {
	fault := func(err error) {
		if holds {
			r.Faults = append(r.Faults, fmt.Errorf("your git settings in %s do not apply inside: %w", path, err))
		}
	}
	if r.reads++; r.reads > maxUserFiles {
		if r.reads == maxUserFiles+1 {
			holds = true
			fault(fmt.Errorf("there are more than %d includes", maxUserFiles))
		}
		return nil
	}
	config, err := ReadSettings(path)
	if fsutil.IsAbsent(err) {
		return nil
	} else if err != nil {
		fault(err)
	}
	refusal := r.Refuse(path, namedBy)
	if refusal != nil {
		fault(refusal)
		mayName := r.Trusted(namedBy)
		config = slices.DeleteFunc(config, func(s Setting) bool {
			return !s.DemandsSignature() && (!mayName || !s.is("user", "name") && !s.is("user", "email"))
		})
	}
	if holds && (refusal == nil || r.Trusted(namedBy)) {
		r.Files = append(r.Files, path)
	}
	for _, s := range config {
		each := UserSetting{Setting: s, File: path, Holds: holds}
		switch {
		case s.Section == "", s.Key == "path" && s.Value == "":
		case s.is("include", "path"):
			settings = append(settings, r.read(r.expand(s.Value, path), path, holds)...)
		case s.Section == "includeif" && s.Key == "path":
			var now, ever bool
			if each.Subsection, now, ever = r.condition(s.Subsection, path); ever {
				each.Included = r.read(r.expand(s.Value, path), path, holds && now)
			}
			if len(each.Included) > 0 {
				settings = append(settings, each)
			}
		default:
			settings = append(settings, each)
		}
	}
	return settings
}

// ReadSettings follows links but no include, and returns the settings before a fault along with it.
func ReadSettings(path string) ([]Setting, error) {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || real == "/dev/null" {
		return nil, err
	}
	text, err := fsutil.ReadSmallNoFollow(real, maxConfigSize)
	config := ParseConfig(string(text))
	if config.Faulty {
		err = errors.New("it has a faulty line, which `git config --list` names")
	}
	return config.Settings, err
}

func (r *userReader) expand(path, from string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(r.Home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(from), path)
}

// condition says whether one holds for the project, and whether it can for any repository in it.
func (r *userReader) condition(condition, from string) (spelled string, now, ever bool) {
	if pattern, ok := strings.CutPrefix(condition, "hasconfig:remote.*.url:"); ok {
		return condition, slices.ContainsFunc(r.project.Remotes(), func(url string) bool { return doublestar.MatchUnvalidated(pattern, url) }), true
	}
	kind, pattern, _ := strings.Cut(condition, ":")
	if kind != "gitdir" && kind != "gitdir/i" {
		return condition, kind == "onbranch", true
	}
	realPath := func(path string) string {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			return real
		}
		return path
	}
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		pattern = fsutil.EscapeGlob(filepath.ToSlash(realPath(r.Home))) + "/" + rest
	} else if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = fsutil.EscapeGlob(filepath.ToSlash(filepath.Dir(realPath(from)))) + "/" + rest
	} else if !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	spelled = kind + ":" + pattern
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	fold := filepath.ToSlash
	if kind == "gitdir/i" {
		fold = func(path string) string { return strings.ToLower(filepath.ToSlash(path)) }
		pattern = strings.ToLower(pattern)
	}
	base, _ := doublestar.SplitPattern(pattern)
	ever = !filepath.IsAbs(base) || slices.ContainsFunc([]string{r.project.Root, r.project.CommonDir, r.project.AsTyped}, func(place string) bool {
		return place != "" && (fsutil.Within(fold(place), base) || fsutil.Within(base, fold(place)))
	})
	now = r.project.GitDir != "" && doublestar.MatchUnvalidated(pattern, fold(r.project.GitDir))
	return spelled, now, ever || now
}
