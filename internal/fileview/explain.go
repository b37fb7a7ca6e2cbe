package fileview

import (
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// An Explanation says what the sandbox can do with the host's file at a path.
type Explanation struct {
	// Path is where the path leads.
	Path string `json:"path"`
	access.Verdict
	// Note is what the verdict alone would leave unsaid.
	Note string `json:"note,omitempty"`
}

// locate follows a path, and spells the way as the rules do.
func (v *View) locate(path string) hosttrust.Resolved {
	p := hosttrust.Resolve(path)
	p.Path = v.spelled(p.Path)
	for i, l := range p.Links {
		p.Links[i].Path = v.spelled(l.Path)
	}
	return p
}

// Explain judges an absolute path by the rules that the mounts were made from.
func (v *View) Explain(path string) Explanation {
	p := v.locate(path)
	for _, l := range p.Links {
		if verdict := v.Rules.At(l.Path); verdict.Level == access.None && v.links[l.Path] == "" && !isKernelPath(l.Path) {
			return Explanation{l.Path, verdict, "this link is not in the sandbox; it leads to " + p.Path}
		}
	}
	e := Explanation{Path: p.Path, Verdict: v.underGlobs(p.Path, v.Rules.At(p.Path))}
	_, generated := v.made[p.Path]
	switch {
	case v.devices[p.Path]:
	case isKernelPath(p.Path):
		e.Verdict, e.Note = access.Verdict{Private: true}, "the sandbox has a /dev and a /proc of its own; --device grants a device"
	case generated && (e.Level > access.None || e.Rule.Effect != access.Limit):
		e.Verdict, e.Note = access.Verdict{Private: true}, "the sandbox has a generated, read-only file here"
	case e.Private:
		e.Note = "the sandbox has a folder of its own here, and does not see the host's files"
	case e.Rule.Effect == access.Limit && v.runDir == nil && v.creatable(e.Rule.Path):
		e.Note = "it does not exist, so the sandbox can create it; that is reported at exit"
	case e.Level == access.Write && v.replaced && fsutil.Within(p.Path, v.root):
		e.Note = "writes go to the overlay"
	}
	return e
}

// Unheld returns the limits whose paths the sandbox can create.
func (v *View) Unheld() (rules []access.Rule) {
	for _, l := range v.limits {
		if l.absent && v.creatable(l.Path) {
			rules = append(rules, l.Rule)
		}
	}
	return rules
}

// creatable reports whether a limit's path is absent from a writable folder, where no mount can hold it.
func (v *View) creatable(path string) bool {
	if slices.Contains(v.missing, path) {
		return false
	}
	files := hosttrust.Walker{}
	folder := path
	for fsutil.IsAbsent(files.Lstat(folder).Err) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	return folder != path && v.Rules.At(folder).Level == access.Write
}

// CanReplace reports whether a host's file lies below a folder that this sandbox
// can write, or is reached through a link there. A read-only mount on the way does
// not count, since it ends when the host replaces what is under it.
func (v *View) CanReplace(path string) bool {
	belowWritable := func(name string) bool {
		for folder := filepath.Dir(name); folder != name; name, folder = folder, filepath.Dir(folder) {
			switch verdict := v.Rules.At(folder); verdict.Level {
			case access.Write:
				return true
			case access.None:
				return verdict.Rule.Effect == access.Limit && v.creatable(verdict.Rule.Path)
			}
		}
		return false
	}
	p := v.locate(path)
	return belowWritable(p.Path) || slices.ContainsFunc(p.Links, func(l hosttrust.Link) bool { return belowWritable(l.Path) })
}

// Protected returns what must not be changed in the project when an overlay is applied.
func (v *View) Protected() protect.Set {
	var globs []string
	paths := slices.Clone(v.dotGits)
	for _, l := range v.limits {
		if fsutil.Within(l.Path, v.root) || fsutil.Within(v.root, l.Path) {
			paths = append(paths, l.Path)
		}
		for _, onTheWay := range l.links {
			paths = append(paths, onTheWay.Path)
		}
	}
	for _, rule := range v.Rules.Globs {
		globs = append(globs, rule.Path)
	}
	return protect.New(paths, globs)
}
