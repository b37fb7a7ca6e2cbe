package project

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// maxUserFiles also ends a cycle of includes.
const maxUserFiles = 64

// User is what the user's own git config says for one project.
type User struct {
	Name, Email string
	// Ignore is the file of patterns that holds for all the user's repositories.
	Ignore string
	// Files are the config files that were looked for, includes too.
	Files []string
	// Lists are the ignore and attributes files that go with them.
	Lists []string
}

// User reads the user's git config, with its includes and "gitdir" and "hasconfig" conditions.
// A file can name further files only if trusted says that no sandbox could
// have written it. The repository's own config is left to git.
func (p Project) User(home string, getenv func(string) string, trusted func(path string) bool) User {
	xdg := getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(xdg) {
		xdg = filepath.Join(home, ".config")
	}
	r := userReader{project: p, home: home, trusted: trusted}
	r.Ignore = filepath.Join(xdg, "git", "ignore")
	r.Lists = []string{r.Ignore, filepath.Join(xdg, "git", "attributes")}
	if global := getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(global) {
		r.read(global)
	} else {
		r.read(filepath.Join(xdg, "git", "config"))
		r.read(filepath.Join(home, ".gitconfig"))
	}
	return r.User
}

type userReader struct {
	User
	project Project
	home    string
	trusted func(string) bool
}

func (r *userReader) read(path string) {
	if len(r.Files) == maxUserFiles {
		return
	}
	r.Files = append(r.Files, path)
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		return
	}
	// A file that a sandbox could have written may name the user, but no further file.
	mayName := r.trusted(path)
	for _, e := range readConfig(real) {
		switch {
		case e.is("user", "name"):
			r.Name = e.Value
		case e.is("user", "email"):
			r.Email = e.Value
		case !mayName || e.Value == "":
		case e.is("core", "excludesfile"):
			r.Ignore = r.expand(e.Value, path)
			r.Lists = append(r.Lists, r.Ignore)
		case e.is("core", "attributesfile"):
			r.Lists = append(r.Lists, r.expand(e.Value, path))
		case e.is("include", "path"), e.Section == "includeif" && e.Key == "path" && r.holds(e.Subsection, path):
			r.read(r.expand(e.Value, path))
		}
	}
}

func (r *userReader) expand(path, from string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(r.home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(from), path)
}

func (r *userReader) holds(condition, from string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if pattern, ok := strings.CutPrefix(condition, "hasconfig:remote.*.url:"); ok {
		return slices.ContainsFunc(r.project.Remotes(), func(url string) bool { return doublestar.MatchUnvalidated(pattern, url) })
	}
	if r.project.GitDir == "" || kind != "gitdir" && kind != "gitdir/i" {
		return false
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "./") {
		pattern = filepath.ToSlash(r.expand(pattern, from))
		if realHome, err := filepath.EvalSymlinks(r.home); err == nil {
			pattern = strings.Replace(pattern, filepath.ToSlash(r.home), fsutil.EscapeGlob(filepath.ToSlash(realHome)), 1)
		}
	} else if !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	gitDir := filepath.ToSlash(r.project.GitDir)
	if kind == "gitdir/i" {
		pattern, gitDir = strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	matched, _ := doublestar.Match(pattern, gitDir)
	return matched
}

// Config returns a git config file that holds the name, the email and the ignore file alone.
func (u User) Config() []byte {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	text := "[user]\n"
	if u.Name != "" {
		text += "\tname = \"" + escape.Replace(u.Name) + "\"\n"
	}
	if u.Email != "" {
		text += "\temail = \"" + escape.Replace(u.Email) + "\"\n"
	}
	if u.Ignore != "" {
		text += "[core]\n\texcludesFile = \"" + escape.Replace(u.Ignore) + "\"\n"
	}
	return []byte(text)
}
