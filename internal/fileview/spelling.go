package fileview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// dataVolume is where macOS mounts the files that it also shows at /Users, /private and the like.
const dataVolume = "/System/Volumes/Data"

// A speller gives paths the spelling that they have on disk. macOS ignores case
// and the form of accents, while rules are compared byte for byte.
type speller struct {
	sameFile func(a, b string) bool
	listings map[string][]string
}

func newSpeller(sameFile func(a, b string) bool) speller {
	if sameFile == nil {
		sameFile = func(a, b string) bool {
			first, errA := os.Lstat(a)
			second, errB := os.Lstat(b)
			return errA == nil && errB == nil && os.SameFile(first, second)
		}
	}
	return speller{sameFile, map[string][]string{}}
}

// spell leaves links in place, and keeps what does not exist as it is written.
func (s speller) spell(path string) string {
	if !strings.HasPrefix(path, "/") {
		return path
	}
	spelled := "/"
	for name := range strings.SplitSeq(path[1:], "/") {
		spelled = strings.TrimSuffix(spelled, "/") + "/" + s.onDisk(spelled, name)
		if short, ok := strings.CutPrefix(spelled, dataVolume+"/"); ok && s.sameFile(spelled, "/"+short) {
			spelled = "/" + short
		}
	}
	return spelled
}

func (s speller) onDisk(folder, name string) string {
	names, listed := s.listings[folder]
	if !listed {
		entries, _ := os.ReadDir(folder) // then the name stays as it is written
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		s.listings[folder] = names
	}
	if _, exact := slices.BinarySearch(names, name); exact {
		return name
	}
	folder, decomposed := strings.TrimSuffix(folder, "/")+"/", norm.NFD.String(name)
	for _, other := range names {
		if strings.EqualFold(norm.NFD.String(other), decomposed) && s.sameFile(folder+name, folder+other) {
			return other
		}
	}
	return name
}

// spelled returns a path as the view's rules spell it.
func (v *View) spelled(path string) string {
	if v.annex == nil {
		return path
	}
	return newSpeller(v.annex.sameFile).spell(path)
}

// respellInput returns an input with settings of its own.
func (s speller) respellInput(in Input) Input {
	settings := *in.Settings
	in.Settings = &settings
	files := &settings.Filesystem
	for _, list := range []*[]config.Path{
		&files.AllowRead, &files.AllowWrite, &files.DenyRead, &files.DenyWrite, &files.Caches,
		&settings.Isolation.Protected, &settings.Network.AllowUnixSockets,
	} {
		*list = slices.Clone(*list)
		for i, path := range *list {
			if !path.IsGlob {
				(*list)[i].Path = s.spell(path.Path)
			} else if base, rest := doublestar.SplitPattern(path.Path); s.spell(base) != base {
				(*list)[i].Path = filepath.Join(fsutil.EscapeGlob(s.spell(base)), rest)
			}
		}
	}
	for _, path := range []*string{
		&in.Project.Root, &in.Project.Dir, &in.Project.AsTyped, &in.Project.GitDir, &in.Project.CommonDir,
		&in.Dirs.Home, &in.Dirs.Config, &in.Dirs.State, &in.Dirs.Cache, &settings.Files.User, &settings.Files.Admin,
	} {
		*path = s.spell(*path)
	}
	return in
}

// respellRules catches what a link's target or a secret's path has spelled otherwise.
func (s speller) respellRules(rules *access.Rules) access.Rules {
	spelled := access.Rules{Globs: rules.Globs}
	for _, rule := range rules.All() {
		if !rule.Implicit {
			rule.Path = s.spell(rule.Path)
		}
		spelled.Add(rule)
	}
	return spelled
}
