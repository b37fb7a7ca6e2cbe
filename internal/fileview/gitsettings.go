package fileview

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/sensitive"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

const (
	gitSettingsRule = "named by your git config"
	// gitCopies holds the generated files that git is led to by name.
	gitCopies = "/run/egressbox/git"
)

// gitFileKeys name a file that git reads and that holds no secret.
var gitFileKeys = []string{
	"core.excludesfile", "core.attributesfile", "commit.template", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile",
	"fsck.skiplist", "fetch.skiplist", "receive.skiplist", "gpg.allowedsignersfile", "gpg.revocationfile", "format.signaturefile",
}

// gitProgramKeys hold a command, which may start with a program's path.
var gitProgramKeys = []string{
	"core.editor", "core.pager", "sequence.editor", "diff.external", "diff.command", "diff.textconv", "merge.driver",
	"filter.clean", "filter.smudge", "filter.process", "gpg.program", "gpg.defaultkeycommand", "hook.command",
}

// A gitCopier makes the sandbox's copy of the user's git config, and shows the files that it names.
type gitCopier struct {
	*builder
	user   project.User
	copies int
	// last holds the settings in force in the project, by section, subsection and key.
	last map[string]project.UserSetting
}

// addUsersGitConfig comes after the masks, since it makes up for a config that they hold.
func (b *builder) addUsersGitConfig(commits, configIsFixed bool) {
	allowed := b.in.Settings.Filesystem.AllowGitConfig
	if !commits && !allowed {
		return
	}
	user := b.in.Project.User(project.UserHost{Home: b.dirs.Home, Getenv: b.getenv, Refuse: b.refuseGitConfig, Trusted: b.mayNameFiles})
	if allowed {
		b.showGitConfig(user)
	}
	if !commits {
		return
	}
	for _, fault := range user.Faults {
		b.notice("%v", fault)
	}
	b.git.obeyed = user.Files
	c := gitCopier{builder: b, user: user, last: map[string]project.UserSetting{}}
	settings := slices.Concat(c.reviewSystem(), c.copy(user.Settings))
	if b.gitDir != "" {
		settings = append(settings, c.review(filepath.Join(b.gitDir, "config"))...)
	}
	settings = append(settings, c.copyGuardsInVariables()...)
	settings = append(settings, c.requireFilters()...)
	if configIsFixed {
		settings = append(settings, c.spareConfigWrites()...)
	}
	c.noteMissingHooks()
	settings = append(settings, c.prepareSigning()...)
	// A user with no settings, as in CI, keeps `git config --global`.
	if len(user.Files) > 0 || slices.ContainsFunc(settings, func(s project.Setting) bool { return s.Section != "branch" && s.Section != "filter" }) {
		c.install(project.FormatConfig(settings))
	}
}

// reviewSystem copies a system's config that a variable has moved out of sight.
func (c *gitCopier) reviewSystem() []project.Setting {
	moved := c.getenv("GIT_CONFIG_SYSTEM")
	if !filepath.IsAbs(moved) {
		return c.review(c.etc("gitconfig"))
	} else if c.isShown(moved) {
		return c.review(moved)
	}
	system := c.in.Project.User(project.UserHost{Home: c.dirs.Home, Refuse: c.refuseGitConfig, Trusted: c.mayNameFiles, Getenv: func(name string) string {
		if name == "GIT_CONFIG_GLOBAL" {
			return moved
		}
		return c.getenv(name)
	}})
	for _, fault := range system.Faults {
		c.notice("%v", fault)
	}
	return c.copy(system.Settings)
}

// copyGuardsInVariables is for GIT_CONFIG_COUNT, whose settings may name hidden files, or be left out themselves.
func (c *gitCopier) copyGuardsInVariables() (copied []project.Setting) {
	count, _ := strconv.Atoi(c.getenv("GIT_CONFIG_COUNT"))
	for i := range min(count, len(c.in.Environ)) {
		section, key, _ := strings.Cut(strings.ToLower(c.getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i))), ".")
		s := project.UserSetting{Setting: project.Setting{Section: section, Key: key, Value: c.getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))}, Holds: true}
		if s.Name() == "core.hookspath" || s.DemandsSignature() || slices.Contains(gitFileKeys, s.Name()) && !strings.Contains(key, ".") {
			c.last[s.Name()] = s
			copied = append(copied, c.showNamed(s))
		}
	}
	return copied
}

// review is for the system's config and the repository's, which git reads for itself. What they name is never
// shown. It tells of that, and returns the demands for a signature that git would miss.
func (c *gitCopier) review(config string) (kept []project.Setting) {
	settings, _ := project.ReadSettings(config) // git reports a fault
	for _, s := range settings {
		c.last[s.Name()] = project.UserSetting{Setting: s, File: config}
		path, isInclude := c.fromHome(s.Value), s.Key == "path" && (s.Section == "include" || s.Section == "includeif")
		if isInclude && !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(config), path)
		}
		if !isInclude && !slices.Contains(gitFileKeys, s.Section+"."+s.Key) || !filepath.IsAbs(path) || !c.files.Resolve(path).IsFile() || c.isShown(path) {
			continue
		}
		c.notice("git goes without %s (%s in %s) inside; if it holds no secret, grant it with --read", path, s.Name(), config)
		if isInclude {
			included, _ := project.ReadSettings(path)
			if included = slices.DeleteFunc(included, func(s project.Setting) bool { return !s.DemandsSignature() }); s.Subsection == "" {
				kept = append(kept, included...)
			} else if len(included) > 0 {
				kept = append(kept, c.include(included, s.Subsection))
			}
		}
	}
	return kept
}

// requireFilters keeps git from committing a file as it is when its filter cannot run inside.
func (c *gitCopier) requireFilters() (settings []project.Setting) {
	for _, name := range slices.Sorted(maps.Keys(c.last)) {
		s := c.last[name].Setting
		value := func(key string) project.Setting { return c.last["filter."+s.Subsection+"."+key].Setting }
		if s.Section != "filter" || s.Key != "clean" && s.Key != "process" || s.Value == "" || value("required").IsTrue() || sensitive.Value(s.Subsection) {
			continue
		}
		settings = append(settings, project.Setting{Section: s.Section, Subsection: s.Subsection, Key: "required", Value: "true"})
		if value("smudge").Value == "" && value("process").Value == "" { // a required filter needs both ways
			settings = append(settings, project.Setting{Section: s.Section, Subsection: s.Subsection, Key: "smudge", Value: "cat"})
		}
	}
	return settings
}

// mayNameFiles holds for a config file that no sandbox could have written, and for git's defaults.
func (b *builder) mayNameFiles(file string) bool {
	if file == "" {
		return true
	}
	p := b.files.Resolve(file)
	return b.trust.PlantedLink(p) == "" && !b.trust.Covers(p.Path)
}

func (b *builder) refuseGitConfig(path, namedBy string) error {
	switch p := b.files.Resolve(path); {
	case b.denied(p.Path):
		return errors.New("denyRead covers it")
	case b.visible(p.Path):
	case b.trust.PlantedLink(p) != "":
		return fmt.Errorf("a sandbox could have made the link %s; if you mean %s, grant it with --read", b.trust.PlantedLink(p), p.Path)
	case !b.mayNameFiles(namedBy):
		return fmt.Errorf("a sandbox could have written %s, which includes it; if you mean it, grant it with --read", namedBy)
	}
	return nil
}

// denied looks ahead to denyRead, which becomes rules only after the grants.
func (b *builder) denied(path string) bool {
	return slices.ContainsFunc(b.in.Settings.Filesystem.DenyRead, func(denial config.Path) bool {
		if denial.IsGlob {
			return doublestar.MatchUnvalidated(denial.Path, path) || doublestar.MatchUnvalidated(denial.Path+"/**", path)
		}
		return fsutil.Within(path, b.files.Resolve(denial.Path).Path)
	})
}

// showGitConfig shows the files themselves, with their secrets.
func (b *builder) showGitConfig(user project.User) {
	paths := user.Files
	var addLists func([]project.UserSetting)
	addLists = func(settings []project.UserSetting) {
		for _, s := range settings {
			if name := s.Name(); s.Holds && b.mayNameFiles(s.File) && (name == "core.excludesfile" || name == "core.attributesfile") {
				paths = append(paths, b.fromHome(s.Value))
			}
			addLists(s.Included)
		}
	}
	addLists(user.Settings)
	for _, path := range paths {
		if p := b.files.Resolve(path); filepath.IsAbs(path) && p.IsFile() && !b.grantImplicit("allowGitConfig", p) {
			b.notice("allowGitConfig does not show %s: a sandbox could have made a link on the way; if you mean %s, grant it with --read", path, p.Path)
		}
	}
}

func (b *builder) fromHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(b.dirs.Home, rest)
	}
	return path
}

func (c *gitCopier) copy(settings []project.UserSetting) (copied []project.Setting) {
	for _, s := range settings {
		if s.Included != nil {
			copied = append(copied, c.include(c.copy(s.Included), s.Subsection))
			continue
		}
		if s.File == "" && !c.files.Resolve(s.Value).IsFile() {
			continue
		}
		if s.Holds {
			c.last[s.Name()] = s
		}
		// A file that is granted has no secret to keep.
		if s.File == "" || !c.isShown(s.File) {
			var ok bool
			if s.Setting, ok = withoutSecret(s.Setting); !ok {
				copied = append(copied, c.makeUpFor(s)...)
				continue
			}
			if onlySwitchesToSSH(s.Setting) && (len(c.in.Settings.Credentials) > 0 || !c.hasSSHAgent()) {
				continue
			}
		}
		copied = append(copied, c.showNamed(s))
	}
	return copied
}

func (b *builder) isShown(path string) bool {
	path = b.files.Resolve(path).Path
	return b.visible(path) && !b.denied(path)
}

// makeUpFor names a setting that was left out and may be a guard, and keeps git from going on as if a command had never been set.
func (c *gitCopier) makeUpFor(s project.UserSetting) []project.Setting {
	if isLogin(s.Setting) || s.Section == "alias" || sensitive.Value(s.Subsection) {
		return nil
	}
	if s.Holds {
		c.notice("git goes without %s inside, which seems to hold a secret; to pass it on, grant %s with --read", s.Name(), s.File)
	}
	if !slices.Contains(gitProgramKeys, s.Section+"."+s.Key) {
		return nil
	}
	s.Value = "false"
	return []project.Setting{s.Setting}
}

// showNamed shows what a setting names, and returns the setting as it must read inside.
func (c *gitCopier) showNamed(s project.UserSetting) project.Setting {
	key, path := s.Section+"."+s.Key, c.fromHome(s.Value)
	switch {
	case key == "user.signingkey":
		s.Value = c.standInForKey(s.Value)
	case key == "core.sshcommand":
		c.standInForIdentities(s.Value)
	case slices.Contains(gitProgramKeys, key):
		program, _, _ := strings.Cut(strings.Replace(s.Value, "$HOME/", "~/", 1), " ")
		if program = c.fromHome(strings.Trim(program, `"'`)); filepath.IsAbs(program) && isProgram(c.files.Resolve(program)) {
			c.show(s, program)
		}
	case !filepath.IsAbs(path):
	case key == "core.hookspath":
		s.Value = path
		c.showHooks(s, path)
	case key == "init.templatedir":
		s.Value = path
		c.showTemplate(s, path)
	case slices.Contains(gitFileKeys, key) && c.files.Resolve(path).IsFile(), key == "http.sslcainfo" && holdsOnlyCertificates(c.files.Resolve(path)):
		s.Value = path
		c.show(s, path)
	}
	return s.Setting
}

// show reports whether the path is now visible, and tells the user if it is not.
func (c *gitCopier) show(s project.UserSetting, path string) bool {
	p := c.files.Resolve(path)
	var reason string
	switch {
	case !p.Exists():
		return false
	case c.denied(p.Path):
		reason = "denyRead covers it"
	case (c.visible(p.Path) || c.mayNameFiles(s.File)) && c.grantImplicit(gitSettingsRule, p):
		return true
	default:
		reason = "a sandbox could have chosen it; if you mean " + p.Path + ", grant it with --read"
	}
	if s.Holds {
		c.notice("git goes without %s (%s) inside, since %s", path, s.Name(), reason)
	}
	return false
}

// include puts settings in a file of their own, and returns the setting that includes it.
func (c *gitCopier) include(settings []project.Setting, condition string) project.Setting {
	c.copies++
	return project.Setting{Section: "includeif", Subsection: condition, Key: "path", Value: c.generate(strconv.Itoa(c.copies), project.FormatConfig(settings))}
}

func (c *gitCopier) generate(name string, content []byte) (location string) {
	generated := map[string][]byte{gitCopies + "/" + name: content}
	maps.Copy(generated, c.in.Generated) // which is the caller's
	c.in.Generated = generated
	return c.Location(gitCopies + "/" + name)
}

// install prefers ~/.gitconfig, which git finds whatever becomes of the variables, and other programs too.
func (c *gitCopier) install(text []byte) {
	tops, own := c.user.Tops, filepath.Join(c.home, ".gitconfig")
	_, linked := c.links[own]
	isFree := !linked && !c.visible(own)
	if isFree {
		c.made[own] = text
	}
	// With a grant to write it, `git config --global` is meant to reach the host's file.
	isWritable := slices.ContainsFunc(tops, func(top string) bool {
		return c.writable(c.files.Resolve(top).Path) && !fsutil.Within(c.files.Resolve(top).Path, c.root)
	})
	if !isWritable && (!isFree || slices.ContainsFunc(tops, c.isShown) || c.getenv("GIT_CONFIG_GLOBAL") != "") {
		c.git.config = c.generate("config", text)
	}
}
