package fileview

import (
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// spelled returns a path as the view's rules spell it.
func (v *View) spelled(path string) string {
	if v.runDir == nil {
		return path
	}
	return hosttrust.NewSpeller(v.runDir.sameFile).Spell(path)
}

// respellInput returns an input with settings of its own.
func respellInput(s hosttrust.Speller, in Input) Input {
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
				(*list)[i].Path = s.Spell(path.Path)
			} else if base, rest := doublestar.SplitPattern(path.Path); s.Spell(base) != base {
				(*list)[i].Path = filepath.Join(fsutil.EscapeGlob(s.Spell(base)), rest)
			}
		}
	}
	for _, path := range []*string{
		&in.Project.Root, &in.Project.Dir, &in.Project.AsTyped, &in.Project.GitDir, &in.Project.CommonDir,
		&in.Dirs.Home, &in.Dirs.Config, &in.Dirs.State, &in.Dirs.Cache, &settings.Files.User, &settings.Files.Admin,
	} {
		*path = s.Spell(*path)
	}
	return in
}

// respellRules catches what a link's target or a secret's path has spelled otherwise.
func respellRules(s hosttrust.Speller, rules *access.Rules) access.Rules {
	spelled := access.Rules{Globs: rules.Globs}
	for _, rule := range rules.All() {
		if !rule.Implicit {
			rule.Path = s.Spell(rule.Path)
		}
		spelled.Add(rule)
	}
	return spelled
}
