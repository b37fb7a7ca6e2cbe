package gitguard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// harmlessKeys lists, for each section, the keys that git and editors write in routine
// use and that start no program and read no other file, whatever their value. A * is any subsection.
var harmlessKeys = map[string]string{
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol safecrlf " +
		"sparsecheckout sparsecheckoutcone untrackedcache commitgraph multipackindex preloadindex splitindex quotepath abbrev longpaths",
	"extensions":  "worktreeconfig objectformat refstorage relativeworktrees",
	"index":       "sparse version skiphash",
	"user":        "name email",
	"branch":      "autosetupmerge autosetuprebase sort",
	"branch.*":    "merge rebase description vscode-merge-base gh-merge-base github-pr-owner-number github-pr-base-branch",
	"remote.*":    "fetch tagopt prune prunetags promisor partialclonefilter followremotehead skipdefaultupdate skipfetchall gh-resolved",
	"submodule":   "active recurse",
	"submodule.*": "active branch shallow fetchrecursesubmodules",
	"pull":        "rebase ff",
	"push":        "default autosetupremote followtags",
	"fetch":       "prune prunetags",
	"rebase":      "autostash autosquash",
	"merge":       "ff conflictstyle",
	"rerere":      "enabled",
	"gc":          "auto",
	"maintenance": "auto strategy",
	"lfs":         "repositoryformatversion",
	"lfs.*":       "access locksverify",
	"color":       "ui",
	"gui":         "wmstate geometry",
}

func (c *Checker) checkConfig(folder *os.Root, name, content string) {
	path, config := filepath.Join(folder.Name(), name), project.ParseConfig(content)
	remotes := map[string]bool{".": true}
	var urls []string
	for _, s := range config.Settings {
		if s.Section == "remote" && (s.Key == "url" || s.Key == "pushurl") {
			remotes[s.Subsection] = remotes[s.Subsection] || s.Key == "url" && (c.trustsSetting(path, s) || c.isSafeURL(s.Value))
			urls = append(urls, fmt.Sprintf("%q %s %q", s.Subsection, s.Key, s.Value))
		}
	}
	if path == filepath.Join(c.baseline.CommonDir, "config") {
		slices.Sort(urls)
		c.remotes = hosttrust.Digest(strings.Join(urls, "\n"))
	}
	var removed []string
	isUnsafe := func(s project.Setting) bool {
		unsafe := !c.trustsSetting(path, s) && !c.isSafe(s, folder.Name(), remotes)
		if unsafe && len(removed) < maxNamedKeys {
			removed = append(removed, fmt.Sprintf("%.80s", strings.TrimLeft(s.Name(), ".")))
		}
		return unsafe
	}
	corrected := config.Without(isUnsafe)
	if config.Faulty && !c.trusts(path, "faulty", content) {
		removed = append(removed, "text that is not a setting")
	}
	if removed == nil {
		return
	}
	named, aside := strings.Join(removed, ", "), quarantine.Name(name)
	// Taking text out must not have made another setting of what is left.
	if again := project.ParseConfig(corrected); again.Faulty || slices.ContainsFunc(again.Settings, isUnsafe) || replace(folder, name, aside, content, corrected) != nil {
		c.setAside(folder, name)
		return
	}
	c.result.Corrected = true
	c.notice("%s got settings during the run that are not known to be harmless (%s), and they are now taken out; "+
		"if they are yours, set them again after the run, from the copy in %s", path, named, aside)
}

const maxNamedKeys = 5

func (c *Checker) trustsSetting(path string, s project.Setting) bool {
	return c.trusts(path, s.Section, s.Subsection, s.Key, s.Value)
}

// replace leaves no moment without a config, and no descriptor or hard link that leads to the new one.
func replace(folder *os.Root, name, aside, before, after string) error {
	staged := quarantine.Name(name)
	info, err := folder.Lstat(name)
	if err != nil {
		return err
	}
	write := func(name, content string) error {
		file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		return errors.Join(err, file.Chmod(info.Mode().Perm()|0o600), file.Close())
	}
	if err := errors.Join(write(aside, before), write(staged, after)); err != nil {
		return errors.Join(err, folder.Remove(aside), folder.Remove(staged))
	}
	return folder.Rename(staged, name)
}

func (c *Checker) isSafe(s project.Setting, gitDir string, remotes map[string]bool) bool {
	section := s.Section
	if s.Subsection != "" {
		section += ".*"
	}
	switch section + "." + s.Key {
	case "remote.*.url", "remote.*.pushurl", "submodule.*.url":
		return c.isSafeURL(s.Value)
	case "branch.*.remote", "branch.*.pushremote", "remote.pushdefault", "extensions.partialclone":
		// git takes a name that is no remote's for a path.
		return remotes[s.Value] || c.isSafeURL(s.Value)
	case "submodule.*.update":
		return slices.Contains([]string{"none", "checkout", "rebase", "merge"}, s.Value)
	case "core.worktree":
		return c.isSubmodulesTree(gitDir, s.Value)
	}
	return slices.Contains(strings.Fields(harmlessKeys[section]), s.Key)
}

// isSafeURL refuses a helper program, and a repository that a sandbox could write, whose hooks a push would run.
func (c *Checker) isSafeURL(url string) bool {
	scheme, path, hasScheme := strings.Cut(url, "://")
	host, rest, hasColon := strings.Cut(url, ":")
	switch {
	case url == "" || strings.ContainsAny(url[:1], "-~") || hasColon && strings.HasPrefix(rest, ":") && !strings.Contains(host, "["):
		return false
	case hasScheme && scheme != "file":
		return slices.Contains([]string{"https", "http", "ssh", "git"}, scheme)
	case hasScheme && (strings.Contains(path, "%") || !filepath.IsAbs(path)):
		return false
	case hasScheme:
	case hasColon && !strings.Contains(host, "/"):
		return true // ssh's HOST:PATH
	case filepath.IsAbs(url):
		path = url
	default:
		// git reads it from the work tree that it is run in, and any but the project's own lies in the project.
		path = c.baseline.Root + string(filepath.Separator) + url
	}
	return !c.trust.CouldWrite(path) && !c.trust.CouldWrite(strings.TrimRight(path, "/")+".git")
}

// isSubmodulesTree keeps a checkout on the host from writing anywhere else.
func (c *Checker) isSubmodulesTree(gitDir, value string) bool {
	tree := filepath.Join(gitDir, value)
	if filepath.IsAbs(value) || filepath.Clean(value) != value || !c.isOwnGitFolder(gitDir) || len(hosttrust.Resolve(tree).Links) > 0 {
		return false
	}
	// git writes the pointer back first.
	pointer, _ := fsutil.ReadSmallNoFollow(filepath.Join(tree, ".git"), maxFileSize)
	back, _ := pointerTarget(tree, string(pointer))
	isInProject := fsutil.Within(tree, c.baseline.Root) && !slices.Contains(strings.Split(strings.ToLower(tree[len(c.baseline.Root):]), string(filepath.Separator)), ".git")
	return isInProject || back == gitDir && !fsutil.Within(tree, c.baseline.CommonDir)
}
