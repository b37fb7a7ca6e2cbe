package overlay

import (
	"fmt"
	"path"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/printable"
)

// Paths choose the changes at and below them. They are clean, relative to the project, and have slashes. None means all.
type Paths []string

// covering returns a function that finds the chosen paths at or above a name.
func (p Paths) covering() func(name string) (found []string) {
	chosen := map[string]bool{}
	for _, name := range p {
		chosen[name] = true
	}
	return func(name string) (found []string) {
		for ; ; name = path.Dir(name) {
			if chosen[name] {
				found = append(found, name)
			}
			if name == "." {
				return found
			}
		}
	}
}

// choose splits the steps into those that paths name, with the folders that they need, and the rest.
// idle has the paths that name none.
func (p Paths) choose(steps []step) (chosen, rest []step, idle []string) {
	if len(p) == 0 {
		return steps, nil, nil
	}
	covering, used := p.covering(), map[string]bool{}
	isChosen, isNeeded := make([]bool, len(steps)), map[string]bool{}
	isAbove := map[string]bool{}
	for _, given := range p {
		for ; given != "."; given = path.Dir(given) {
			isAbove[path.Dir(given)] = true
		}
	}
	for i, s := range slices.Backward(steps) {
		name := string(s.Path)
		for _, given := range covering(name) {
			isChosen[i], used[given] = true, true
		}
		if s.After.Kind == Folder && s.Before.Kind != Folder {
			lacksItsMode := s.now.Kind == Folder && s.blocked == "" // an apply was cut short
			isChosen[i] = isChosen[i] || isNeeded[name] || isAbove[name] && lacksItsMode
		}
		if isChosen[i] && s.After.Kind != "" || isNeeded[name] {
			isNeeded[path.Dir(name)] = true
		}
	}
	for i, s := range steps {
		if isChosen[i] {
			chosen = append(chosen, s)
		} else {
			rest = append(rest, s)
		}
	}
	for _, given := range p {
		if !used[given] {
			idle = append(idle, given)
		}
	}
	blockHalfRenames(chosen, rest)
	return chosen, rest, idle
}

// blockHalfRenames keeps a file's old name until its new one is chosen too. Or the overlay would hold its only copy.
func blockHalfRenames(chosen, rest []step) {
	newName, staying := map[rawText]rawText{}, map[string]rawText{}
	for _, s := range rest {
		if s.After.hasContent() && s.After.Content != s.now.Content {
			newName[s.After.Content] = s.Path
		} else if s.After.Kind == "" {
			staying[protect.Fold(string(s.Path))] = s.Path
		}
	}
	for _, s := range chosen {
		if s.blocked == "" {
			delete(newName, s.After.Content)
		}
	}
	for i, s := range chosen {
		var other rawText
		if s.isAlias {
			other = staying[protect.Fold(string(s.Path))]
		} else if s.removes() {
			other = newName[s.now.Content]
		}
		if s.blocked == "" && other != "" {
			chosen[i].blocked = "half of a rename; name " + printable.Command([]string{string(other)}) + " too"
		}
	}
	blockByPlace(chosen)
}

// wantNoIdle refuses a path that names no change, which is most likely mistyped.
func (h *lockedRun) wantNoIdle(idle []string) error {
	if len(idle) == 0 {
		return nil
	}
	return fmt.Errorf("run %s has no change at the project's %s; `egressbox changes list %[1]s` shows what it has", h.id, printable.Command(idle[:1]))
}
