package overlay

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/autorun"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// A foldedGroup is the changes that one of the project's patterns matches.
type foldedGroup struct {
	first   project.Exclusion
	tops    map[string]bool
	changes []Change
}

func (g *foldedGroup) String() string {
	if len(g.tops) > 1 {
		return fmt.Sprintf("%s in %d places (%s)", printable.Line(g.first.Pattern), len(g.tops), summarize(g.changes))
	}
	top := g.first.Top
	if g.changes[0].Path != top || g.changes[0].Kind == Folder {
		top += "/"
	}
	return fmt.Sprintf("%s (%s)", printable.Command([]string{top}), summarize(g.changes))
}

// fold takes out the bulk that git ignores, and sums it up. The patterns are the project's, never the run's.
// Each is named, so that no number of other changes can push one out of sight.
func fold(steps []step, ignores *project.Ignores) (shown []step, summary string) {
	var groups []*foldedGroup
	byPattern := map[string]*foldedGroup{}
	for _, s := range steps {
		why, isBulk := s.bulk(ignores)
		if !isBulk {
			shown = append(shown, s)
			continue
		}
		group := byPattern[why.Pattern]
		if group == nil {
			group = &foldedGroup{first: why, tops: map[string]bool{}}
			groups, byPattern[why.Pattern] = append(groups, group), group
		}
		group.tops[why.Top], group.changes = true, append(group.changes, s.change())
	}
	var parts []string
	for _, group := range groups {
		parts = append(parts, group.String())
	}
	return shown, strings.Join(parts, ", ")
}

// bulk reports whether a step is what a build or an install leaves. Git ignores settings and secrets too, and those are not.
// So outside an ignored folder, dotfiles and files that are ignored by name are always shown. Anywhere, so are
// tracked files, blocked changes, links out of the project, and files that tools run unasked.
func (s step) bulk(ignores *project.Ignores) (project.Exclusion, bool) {
	name, isFolder := string(s.Path), s.After.Kind == Folder || s.After.Kind == "" && s.now.Kind == Folder
	why, isIgnored := ignores.Find(name, isFolder)
	switch {
	case !isIgnored, s.blocked != "", s.linksOut(), autorun.Includes(name, path.Dir(why.Top)):
		return why, false
	case why.Top != name:
		return why, true
	case isFolder:
		return why, s.now.gitMode() == "" // or it takes a file's place
	}
	isOneOfMany := strings.Contains(path.Base(why.Pattern), "*") && !strings.HasPrefix(path.Base(name), ".")
	return why, isOneOfMany && s.After.Kind != Symlink
}

func (s step) linksOut() bool {
	target := string(s.After.Content)
	return s.After.Kind == Symlink && (path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(string(s.Path)), target)))
}
