package overlay

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
)

// renames pairs new paths with deleted ones that held the same. from maps the index of
// a new step to that of its source, and gone marks the steps that the pairs stand for.
func renames(steps []step, folders bool) (from map[int]int, gone []bool) {
	from, gone = map[int]int{}, make([]bool, len(steps))
	prints, sizes := fingerprints(steps)
	for _, wantFolder := range []bool{true, false} {
		fits := func(i int, kind Kind) bool {
			return !gone[i] && prints[i] != "" && (kind == Folder) == wantFolder && (folders || !wantFolder)
		}
		sources := map[string][]int{}
		for i, s := range steps {
			if s.After.Kind == "" && fits(i, s.Before.Kind) {
				sources[prints[i]] = append(sources[prints[i]], i)
			}
		}
		for i, s := range steps {
			for s.Before.Kind == "" && fits(i, s.After.Kind) && len(sources[prints[i]]) > 0 {
				source := sources[prints[i]][0]
				sources[prints[i]] = sources[prints[i]][1:]
				if slices.Contains(gone[source:source+sizes[source]+1], true) {
					continue
				}
				from[i], gone[source] = source, true
				for offset := 1; offset <= sizes[i]; offset++ {
					gone[source+offset], gone[i+offset] = true, true
				}
				break
			}
		}
	}
	return from, gone
}

// fingerprints sums up what each step adds or deletes, and counts the steps below
// it. What is empty or blocked has no fingerprint, and nor has a folder with a blocked step.
func fingerprints(steps []step) (prints []string, sizes []int) {
	type contents struct {
		sum     [sha256.Size]byte
		count   int
		blocked bool
	}
	prints, sizes = make([]string, len(steps)), make([]int, len(steps))
	inside := map[string]contents{}
	for i, s := range slices.Backward(steps) {
		name, side := string(s.Path), s.After
		if side.Kind == "" {
			side = s.Before
		}
		own := inside[name]
		own.blocked = own.blocked || s.blocked != ""
		fingerprint := string(side.Kind) + string(own.sum[:]) + string(side.Content)
		if !own.blocked && (own.count > 0 || side.hasContent()) {
			prints[i], sizes[i] = fingerprint, own.count
		}
		parent := inside[path.Dir(name)]
		parent.sum = sha256.Sum256(fmt.Appendf(parent.sum[:], "%q %o %s", path.Base(name), side.Mode, fingerprint))
		inside[path.Dir(name)] = contents{parent.sum, parent.count + own.count + 1, parent.blocked || own.blocked}
	}
	return prints, sizes
}
