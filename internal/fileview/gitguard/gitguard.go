// Package gitguard keeps a sandbox from making the host's git run a program.
//
// Mounts hold git's control files only until the host replaces one, as `git push -u`
// does, and cannot hold one that is absent. From then on nobody can tell who wrote such
// a file. So it is judged by what it says: what was there at launch stays, and so does
// what is known to start no program and read no other file. The rest is set aside.
//
// A hook stays if the repository had the same one at launch, or the mask on its folder still holds.
// A .git or commondir file stays if it leads to the repository's own git folders. Where the sandbox
// cannot write those, only such pointers are judged, and any repository that lies in a submodule's place.
package gitguard

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// ControlFiles make the host's git run a program, or look elsewhere for one.
var ControlFiles = []string{"config", "config.worktree", "hooks", "commondir", "gitdir"}

const (
	// MaxSubmodules bounds the submodules and worktrees that are masked.
	MaxSubmodules = 1000
	// maxEntries bounds the search of git folders, and of an index, that a sandbox has filled.
	maxEntries = 50_000
)

// A Baseline is a repository at launch. It is stored, so that a later run can finish for one that was killed.
type Baseline struct {
	Root      string `json:"root,omitempty"`
	GitDir    string `json:"gitDir,omitempty"`
	CommonDir string `json:"commonDir"`
	// ReadOnly says that the sandbox cannot write the git folders, which leaves only the submodules' .git.
	ReadOnly bool     `json:"readOnly,omitempty"`
	Folders  []string `json:"folders"`
	// WorkTrees are those in the project that have no masks. They are judged even if git's record of them goes.
	WorkTrees []string `json:"workTrees,omitempty"`
	// Held are the paths that the sandbox cannot change.
	Held []string `json:"existing"`
	// Trusted holds a digest of each setting, hook and pointer.
	Trusted []string `json:"trusted,omitempty"`
	Remotes string   `json:"remotes,omitempty"`

	// indexes spare a run a second reading of those that do not change.
	indexes map[string]index
}

// A Survey is what a launch needs to know of a repository.
type Survey struct {
	Baseline
	// Controls are the control files that exist, and DotGits each submodule's or
	// worktree's .git in the project, whether or not it does.
	Controls, DotGits []string
	// HardLinked are files that can be written by another name, which no mount holds.
	HardLinked []string
	// Links lie among the git folders, and must stay as they are.
	Links []hosttrust.Link
}

// Take looks at a repository, and changes nothing. The caller fills in Held.
func Take(p project.Project, readOnly bool) (Survey, error) {
	survey := Survey{Baseline: Baseline{Root: p.Root, GitDir: p.GitDir, CommonDir: p.CommonDir, ReadOnly: readOnly}}
	c := NewChecker(survey.Baseline, hosttrust.Record{})
	c.survey = &survey
	c.Check()
	survey.Folders, survey.Trusted, survey.Remotes = slices.Sorted(maps.Keys(c.found)), slices.Collect(maps.Keys(c.trusted)), c.remotes
	survey.indexes = c.indexes
	switch {
	case readOnly:
	case len(survey.Folders) > MaxSubmodules+1:
		return survey, fmt.Errorf("%s has more than %d worktrees and submodules, too many to protect; run without --git-write", p.CommonDir, MaxSubmodules)
	case len(c.result.Notices) > 0:
		return survey, fmt.Errorf("cannot protect git's hooks and config: %s", c.result.Notices[0])
	}
	return survey, nil
}

// Narrow drops what a run that began earlier does not trust, since that run's command may have written it.
func (b *Baseline) Narrow(earlier *Baseline) {
	if earlier != nil && earlier.CommonDir == b.CommonDir && !earlier.ReadOnly {
		trusted := setOf(earlier.Trusted)
		b.Trusted = slices.DeleteFunc(slices.Clone(b.Trusted), func(digest string) bool { return !trusted[digest] })
	}
}

// TrustHook lets a new submodule keep its copy of a hook in the user's template.
func (b *Baseline) TrustHook(path string) {
	if content, err := fsutil.ReadSmall(path, maxFileSize); err == nil {
		b.Trusted = append(b.Trusted, digestOf(filepath.Base(path), string(regular), string(content)))
	}
}

func digestOf(facts ...string) string { return hosttrust.Digest(strings.Join(facts, "\x00")) }

// A Checker compares a repository with its baseline, as often as it is asked.
type Checker struct {
	// Watch, if set, hears of each folder in which these names matter, or with none, all of them.
	Watch func(folder string, names ...string)

	baseline      Baseline
	trust         hosttrust.Record
	held, trusted map[string]bool
	// known are the git folders at launch, and aboveKnown the folders that lead to one.
	known, aboveKnown map[string]bool
	indexes           map[string]index
	// survey is set while a baseline is taken, when all that is found is trusted.
	survey *Survey

	// Of one check.
	result  Result
	found   map[string]bool // the git folders that were judged
	entries int
	remotes string
}

// A Result is what one check did.
type Result struct {
	Notices []string
	// Corrected says that something was taken out of force, or could not be.
	Corrected      bool
	RemotesChanged bool
}

// NewChecker is told by trust where a sandbox could make a repository for a remote to lead to.
func NewChecker(baseline Baseline, trust hosttrust.Record) *Checker {
	c := &Checker{
		baseline: baseline, trust: trust.With(baseline.Root), indexes: map[string]index{},
		held: setOf(baseline.Held), trusted: setOf(baseline.Trusted), known: setOf(baseline.Folders), aboveKnown: map[string]bool{},
	}
	maps.Copy(c.indexes, baseline.indexes)
	for _, folder := range baseline.Folders {
		for ; !c.aboveKnown[folder]; folder = filepath.Dir(folder) {
			c.aboveKnown[folder] = true
		}
	}
	return c
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Release says that the mount at a path is lost, and reports whether that was one of git's.
func (c *Checker) Release(path string) (wasHeld bool) {
	wasHeld = c.held[path]
	delete(c.held, path)
	return wasHeld
}

// Check takes out of force all that it does not trust.
func (c *Checker) Check() Result {
	c.result, c.found, c.entries, c.remotes = Result{}, map[string]bool{}, 0, c.baseline.Remotes
	if !c.baseline.ReadOnly {
		c.search(c.baseline.CommonDir)
		if _, err := os.Lstat(filepath.Join(c.baseline.CommonDir, "HEAD")); fsutil.IsAbsent(err) {
			c.notice("%s has lost its HEAD, so git would look for a repository in files that the sandbox could write; check it before you run git", c.baseline.CommonDir)
		}
	}
	c.checkWorkTrees()
	c.result.RemotesChanged = c.remotes != c.baseline.Remotes
	return c.result
}

func (c *Checker) notice(format string, args ...any) {
	c.result.Notices = append(c.result.Notices, fmt.Sprintf(format, args...))
}

// trusts reports whether the same was there at launch.
func (c *Checker) trusts(facts ...string) bool {
	digest := digestOf(facts...)
	if c.survey != nil {
		c.trusted[digest] = true
	}
	return c.trusted[digest]
}

func (c *Checker) watch(folder string, names ...string) {
	if c.Watch != nil {
		c.Watch(folder, names...)
	}
}

// hasRoom counts one more entry, and says once when there are too many.
func (c *Checker) hasRoom() bool {
	if c.entries++; c.entries == maxEntries+1 {
		c.notice("%s has more than %d folders, hooks and submodules, too many to check for planted hooks and config; check it before you run git", c.baseline.CommonDir, maxEntries)
		c.result.Corrected = true
	}
	return c.entries <= maxEntries
}
