package overlay

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/egressbox/egressbox/internal/fileview/protect"
)

// A step is an entry that the project does not have yet.
type step struct {
	entry
	now state
	// blocked says why it cannot be applied.
	blocked string
	// withheld says that either side may hold what a denied file does, so neither is shown.
	withheld bool
	// isAlias says that the project has the name in another spelling.
	isAlias bool
}

type checker struct {
	project *tree
	entries map[string]entry
	// leaving holds the folded paths that the run removes.
	leaving map[string]bool
	// resuming allows the states that an apply passes through.
	resuming bool
}

// check compares the changes with the project as it is now. It writes nothing.
func (h *lockedRun) check(both trees, changes changeSet, protected protect.Set) ([]step, error) {
	protected = protected.Union(h.Protected.load())
	_, err := load[journal](h.path(journalFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c := checker{both.project, make(map[string]entry, len(changes.Entries)), map[string]bool{}, err == nil}
	moved, err := h.movedFromProtected(both.files, changes, protected)
	if err != nil {
		return nil, printableError{err}
	}
	for _, entry := range changes.Entries {
		c.entries[string(entry.Path)] = entry
		if entry.After.Kind == "" {
			c.leaving[protect.Fold(string(entry.Path))] = true
		}
	}
	var steps []step
	for _, entry := range changes.Entries {
		now, alias, err := c.project.current(string(entry.Path))
		if err != nil && (entry.Conflict != userCannotRead || !errors.Is(err, fs.ErrPermission)) {
			return nil, printableError{err}
		}
		next := step{entry: entry, now: now, isAlias: alias}
		if next.now == entry.After {
			continue
		}
		switch next.blocked = refusal(protected, string(h.Project), entry); {
		case moved[entry.Path]:
			next.blocked, next.withheld = wasProtected, true
		case next.blocked != "":
			next.withheld = now.hasContent() || entry.Before.hasContent()
		default:
			if next.blocked, err = c.conflict(next); err != nil {
				return nil, printableError{err}
			}
		}
		steps = append(steps, next)
	}
	if err := blockDependents(both, steps); err != nil {
		return nil, printableError{err}
	}
	return steps, nil
}

// userEdit names the difference between two states of a path in the project.
func userEdit(before, now state) string {
	switch {
	case now.Kind == "":
		return userDeleted
	case before.Kind == "":
		return userMade
	}
	return userChanged
}

func (c checker) conflict(s step) (string, error) {
	name := string(s.Path)
	halfDone := c.resuming && (s.removes() && s.now.Kind == "" || s.now.Kind == Folder && s.After.Kind == Folder)
	switch {
	case s.Conflict != "":
		return s.Conflict, nil
	case s.isAlias && !c.leaving[protect.Fold(name)]:
		return "the project has this name in another spelling", nil
	case s.now == s.Before, halfDone:
	default:
		return userEdit(s.Before, s.now), nil
	}
	if s.now.Kind == Folder && s.After.Kind != Folder {
		contents, err := c.project.list(name)
		if err != nil || slices.ContainsFunc(contents, func(inside string) bool { return c.entries[inside].Path == "" }) {
			return "holds files that the run did not delete", err
		}
	}
	if parent := path.Dir(name); c.entries[parent].After.Kind != Folder {
		if _, err := c.project.enter(parent); errors.Is(err, errNoFolder) {
			return "its folder is gone from the project", nil
		} else if err != nil {
			return "", err
		}
	}
	return "", nil
}
