package fileview

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/autorun"
	"github.com/egressbox/egressbox/internal/fileview/gitguard"
	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

const (
	maxCleanupNotices = 50
	maxNamedFiles     = 200 // in one notice
)

// A cleanup is what must be checked after a run, even one that was killed.
type cleanup struct {
	// Began is in Unix nanoseconds, and 0 in the journal of an older egressbox.
	Began int64 `json:"began,omitempty"`
	// Links are put back as they were.
	Links   []hosttrust.Link   `json:"links,omitempty"`
	Git     *gitguard.Baseline `json:"repository,omitempty"`
	Autorun *autorun.Snapshot  `json:"autorun,omitempty"`
	// OlderGit is only read. An older egressbox would set a whole config aside for a lost mount.
	OlderGit *gitguard.Baseline `json:"git,omitempty"`
}

// A cleaner carries a cleanup out, during the run and at its end.
type cleaner struct {
	cleanup
	git    *gitguard.Checker // nil without a baseline
	trust  hosttrust.Record
	notify func(string)
	told   map[string]bool
}

func (c cleanup) start(trust hosttrust.Record, notify func(string)) *cleaner {
	started := &cleaner{cleanup: c, trust: trust, notify: notify, told: map[string]bool{}}
	if c.Git != nil {
		started.git = gitguard.NewChecker(*c.Git, trust)
	}
	return started
}

// tell says each line once, and only so many.
func (c *cleaner) tell(lines ...string) {
	for _, line := range lines {
		if c.told[line] || len(c.told) > maxCleanupNotices {
			continue
		}
		if c.told[line] = true; len(c.told) > maxCleanupNotices {
			line = "the run planted more than can be listed; check the project and its git folder before you use them"
		}
		c.notify(line)
	}
}

// release reports whether a lost mount held one of git's files, which is judged by its content from now on.
func (c *cleaner) release(path string) bool { return c.git != nil && c.git.Release(path) }

// checkGit reports whether something had to be taken out of force.
func (c *cleaner) checkGit() bool {
	if c.git == nil {
		return false
	}
	result := c.git.Check()
	c.tell(result.Notices...)
	if config := filepath.Join(c.Git.CommonDir, "config"); result.RemotesChanged {
		c.tell("the remotes in " + config + " were changed during the run, which the command could have done; check them with: git remote -v")
		// Later runs then ask before a push there.
		if err := c.trust.Store(config); err != nil {
			c.tell("later runs will trust those remotes: " + err.Error())
		}
	}
	return result.Corrected
}

func (c *cleaner) finish() {
	for _, l := range c.Links {
		if swapped(l) {
			c.restore(l)
		}
	}
	if c.checkGit(); c.git != nil {
		for _, folder := range c.git.NewWorkTrees() {
			_ = c.trust.Store(folder) // without the record, later runs give it masks
		}
	}
	if c.Autorun != nil {
		if changed := c.Autorun.Changed(); len(changed) > 0 {
			c.notify(describeAutorun("were made or changed during the run", c.Autorun.Root, changed))
		}
	}
}

func describeAutorun(when, root string, paths []string) string {
	var names []string
	for _, path := range paths[:min(len(paths), maxNamedFiles)] {
		name := strings.TrimPrefix(path, root+string(filepath.Separator))
		if strings.HasSuffix(name, string(filepath.Separator)) {
			name += fmt.Sprintf(" (over %d files, too many to tell)", autorun.MaxFiles)
		}
		names = append(names, name)
	}
	list := printable.Command(names)
	if len(paths) > maxNamedFiles {
		list += fmt.Sprintf(" and %d more", len(paths)-maxNamedFiles)
	}
	return fmt.Sprintf("files that your tools run or obey unasked %s; read them before you use %s outside a sandbox: %s", when, root, list)
}

func swapped(l hosttrust.Link) bool {
	target, err := os.Readlink(l.Path)
	return err != nil || target != l.Target
}

func (c *cleaner) restore(l hosttrust.Link) {
	folder, err := quarantine.Open(filepath.Dir(l.Path), true)
	if err == nil {
		defer folder.Close()
		name := filepath.Base(l.Path)
		if _, err := folder.Lstat(name); err == nil {
			c.tell(quarantine.SetAside(folder, name))
		}
		err = folder.Symlink(l.Target, name)
	}
	if err != nil {
		c.tell(fmt.Sprintf("the link %s was changed during the run and could not be put back (%v); point it to %s again", l.Path, err, l.Target))
		return
	}
	c.tell(fmt.Sprintf("the link %s was changed during the run, and points to %s again", l.Path, l.Target))
}
