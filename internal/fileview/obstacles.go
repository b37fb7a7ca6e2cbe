package fileview

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/gitguard"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/sandbox"
)

// An Attempt is what a command that failed may have tried with a path.
type Attempt int

// The attempts.
const (
	Reading Attempt = iota
	Writing
	// Removing includes renaming, and replacing by a rename.
	Removing
	// Committing and Configuring are by git, and the path is where that ran.
	Committing
	Configuring
)

// Obstacle says how the view stands in the way of an attempt, and what to do about it. It is empty if the view does not.
// The path may be the command's choice, so nothing is told of the host that the view does not show.
func (v *View) Obstacle(attempt Attempt, path string) string {
	p := v.locate(path)
	switch attempt {
	case Committing, Configuring:
		if v.gitDir == "" || !fsutil.Within(p.Path, v.root) || p.Path != v.root && hosttrust.Resolve(filepath.Join(p.Path, ".git")).Exists() {
			return ""
		}
		return v.whyNotWritable(filepath.Join(v.gitDir, map[Attempt]string{Committing: "objects", Configuring: "config"}[attempt]))
	case Removing:
		if why := v.whyNotRemovable(p.Path); why != "" || !p.Exists() {
			return why
		}
		return v.whyNotWritable(p.Path)
	case Writing:
		return v.whyNotWritable(p.Path)
	default:
		return v.whyNotReadable(p)
	}
}

func (v *View) whyNotReadable(p hosttrust.Resolved) string {
	switch verdict := v.Rules.At(p.Path); {
	case verdict.Level > access.None || isKernelPath(p.Path) || v.made[p.Path] != nil:
	case verdict.Rule.Effect == access.Limit:
		if verdict.Rule.Source != builtIn {
			return fmt.Sprintf("%s is hidden by %s; to read it, remove that rule", p.Path, verdict.Rule)
		}
	case len(p.Links) > 0 && p.Exists() && v.Rules.At(p.Links[0].Path).Rule.Implicit && v.Rules.At(p.Links[0].Path).Level > access.None && v.Trust.PlantedLink(p) == "":
		// A grant by the link's name brings the links on the way too.
		return fmt.Sprintf("the link %s leads out of the sandbox's files; add --read %s", p.Links[0].Path, shellWord(p.Links[0].Path))
	}
	return ""
}

func (v *View) whyNotWritable(path string) string {
	verdict := v.Rules.At(path)
	rule := verdict.Rule
	isGits := v.gitDir != "" && fsutil.Within(path, v.gitDir)
	switch {
	case verdict.Level != access.Read:
		return ""
	case rule.Effect == access.Limit && rule.Source != builtIn:
		return fmt.Sprintf("%s is read-only by %s; to write it, remove that rule", path, rule)
	case rule.Name == readOnlyProject:
		return fmt.Sprintf("the project is read-only, since the mode is (%s); to write it, change the mode to workspace-write", rule.Source)
	case isGits && slices.ContainsFunc(gitguard.ControlFiles, func(name string) bool {
		return fsutil.Within(path, filepath.Join(v.gitDir, name)) || path == filepath.Join(v.gitDir, name+".lock")
	}):
		return "git's settings and hooks are read-only in every sandbox; make that change on the host"
	case isGits && v.GitReadOnly:
		return ".git is read-only; add --git-write"
	case isGits && v.replaced:
		return ".git is read-only behind an overlay; apply the changes, and then use git on the host"
	case rule.Effect == access.Limit:
		return rule.Path + " is read-only in every sandbox; make that change on the host"
	case !rule.Implicit:
		return fmt.Sprintf("%s is granted only for reading (%s); add --write %s", rule.Path, rule.Source, shellWord(rule.Path))
	}
	for ; fsutil.Within(path, rule.Path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			if fsutil.Owner(info) != os.Getuid() || fsutil.Within(path, "/sys") {
				break // the host would refuse too
			}
			return fmt.Sprintf("%s is read-only (%s); to let the command change it on the host, add --write %s", path, rule.Name, shellWord(path))
		}
	}
	return ""
}

// whyNotRemovable names a mount at or below a path, which the kernel does not let go.
func (v *View) whyNotRemovable(path string) string {
	const held = " cannot be removed, renamed or replaced in the sandbox"
	for _, mount := range v.Plan.Mounts {
		if v.runDir != nil || !fsutil.Within(mount.Path, path) || mount.Kind == sandbox.Symlink {
			continue
		}
		switch rule := v.Rules.At(mount.Path).Rule; {
		case rule.Path != mount.Path && v.caches[mount.Path] == "":
		case rule.Effect == access.Limit && rule.Source != builtIn:
			return fmt.Sprintf("%s%s, because of %s; remove that rule, or do it on the host", path, held, rule)
		case rule.Effect == access.Limit:
			return fmt.Sprintf("%s%s, because %s is protected; do it on the host", path, held, rule.Path)
		case mount.Path != path:
		case rule.Effect == access.Private || path == v.root && mount.Kind != sandbox.ReadOnly:
			return path + held + ", because it is a mount; remove what it holds instead"
		case rule.Level == access.Write && rule.Name != deviceRule:
			return fmt.Sprintf("%s%s, because it is granted by itself; grant its folder instead, with --write %s", path, held, shellWord(filepath.Dir(path)))
		}
	}
	return ""
}
