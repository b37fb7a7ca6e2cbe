package config

import (
	"slices"
	"sync"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// An entryIndex finds a file's profiles and projects at a cost that does not depend on their number.
type entryIndex struct {
	indexProfiles, indexProjects sync.Once
	byProfile                    map[string]*layer
	// These hold positions in the file's list of projects.
	byName   map[string][]int
	byFolder map[fsutil.FileID][]int
}

func (l *layer) profile(name string) []*layer {
	if name == "" || len(l.profiles) == 0 {
		return nil
	}
	x := l.index
	x.indexProfiles.Do(func() {
		x.byProfile = make(map[string]*layer, len(l.profiles))
		for _, entry := range l.profiles {
			x.byProfile[entry.name] = entry.Value
		}
	})
	if entry, ok := x.byProfile[name]; ok {
		return []*layer{entry}
	}
	return nil
}

// entriesOf returns the entries that name a project, in the file's order.
func (l *layer) entriesOf(project string) (entries []named[*layer]) {
	if project == "" || len(l.projects) == 0 {
		return nil
	}
	x := l.index
	x.indexProjects.Do(func() {
		x.byName, x.byFolder = map[string][]int{}, map[fsutil.FileID][]int{}
		for i, entry := range l.projects {
			x.byName[entry.name] = append(x.byName[entry.name], i)
			if id, ok := fsutil.IDOf(entry.name); ok {
				x.byFolder[id] = append(x.byFolder[id], i)
			}
		}
	})
	likely := slices.Clone(x.byName[project])
	if id, ok := fsutil.IDOf(project); ok {
		likely = append(likely, x.byFolder[id]...)
	}
	slices.Sort(likely)
	for _, i := range slices.Compact(likely) {
		if namesProject(l.projects[i].name, project) {
			entries = append(entries, l.projects[i])
		}
	}
	return entries
}
