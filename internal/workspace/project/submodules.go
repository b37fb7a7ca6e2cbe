package project

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// SubmoduleSettings returns what `git submodule init` would add to the repository's config.
func (p Project) SubmoduleSettings() (settings []Setting) {
	declared := readConfig(filepath.Join(p.Root, ".gitmodules"))
	if len(declared) == 0 {
		return nil
	}
	config := map[Setting]string{}
	for _, s := range p.ownSettings() {
		config[Setting{Section: s.Section, Subsection: s.Subsection, Key: s.Key}] = s.Value
	}
	head, _ := fsutil.ReadSmallNoFollow(filepath.Join(p.GitDir, "HEAD"), maxPointerSize)
	branch := strings.TrimPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	remote := cmp.Or(config[Setting{Section: "branch", Subsection: branch, Key: "remote"}], "origin")
	base := cmp.Or(config[Setting{Section: "remote", Subsection: remote, Key: "url"}], p.Root)
	for _, s := range declared {
		switch {
		case s.Section != "submodule" || config[Setting{Section: s.Section, Subsection: s.Subsection, Key: s.Key}] != "":
		case s.Key == "url" && s.Value != "" && s.Value[0] != '-':
			s.Value = relativeTo(base, s.Value)
			if settings = append(settings, s); config[Setting{Section: s.Section, Key: "active"}] == "" {
				settings = append(settings, Setting{Section: s.Section, Subsection: s.Subsection, Key: "active", Value: "true"})
			}
		case s.Key == "update" && slices.Contains([]string{"none", "checkout", "rebase", "merge"}, s.Value):
			settings = append(settings, s)
		}
	}
	return settings
}

// relativeTo resolves a submodule's URL against that of the repository, which counts as a folder.
func relativeTo(base, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base, separator := strings.TrimSuffix(base, "/"), "/"
	for {
		if rest, ok := strings.CutPrefix(url, "./"); ok {
			url = rest
			continue
		}
		rest, ok := strings.CutPrefix(url, "../")
		if !ok {
			return base + separator + strings.TrimSuffix(url, "/")
		}
		url = rest
		if end := strings.LastIndexByte(base, '/'); end >= 0 {
			base = base[:end]
		} else if end := strings.LastIndexByte(base, ':'); end >= 0 { // ssh's HOST:PATH
			base, separator = base[:end], ":"
		} else {
			base = "."
		}
	}
}

// ConfigWithoutWorkTree returns a submodule's config less core.worktree, if it has that.
func (p Project) ConfigWithoutWorkTree() (text []byte, ok bool) {
	whole, _ := fsutil.ReadSmallNoFollow(filepath.Join(p.CommonDir, "config"), maxConfigSize)
	config, isWorkTree := ParseConfig(string(whole)), func(s Setting) bool { return s.is("core", "worktree") }
	return []byte(config.Without(isWorkTree)), !config.Faulty && slices.ContainsFunc(config.Settings, isWorkTree)
}
