package overlay

import (
	"fmt"
	"strings"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/printable"
)

// An Action is what a run did to a path.
type Action string

// The actions.
const (
	New     Action = "new"
	Changed Action = "changed"
	Deleted Action = "deleted"
	Renamed Action = "renamed"
	Ignored Action = "ignored" // a special file, which is never applied
)

// A Change is one line of `changes list`.
type Change struct {
	Action Action `json:"action"`
	Kind   Kind   `json:"kind"`
	// Path is relative to the project, with slashes. From is the old path of what was renamed.
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	// Detail gives a change of mode or kind, and a link's target.
	Detail string `json:"detail,omitempty"`
	// Blocked says why apply would refuse it.
	Blocked string `json:"blocked,omitempty"`
}

// String returns one line that is safe on a terminal.
func (c Change) String() string {
	show := func(name string) string {
		if c.Kind == Folder {
			name += "/"
		}
		return printable.Command([]string{name})
	}
	line := show(c.Path)
	if c.From != "" {
		line = show(c.From) + " -> " + line
	}
	if c.Detail != "" {
		line += " (" + printable.Line(c.Detail) + ")"
	}
	if c.Blocked != "" {
		line += " [blocked: " + c.Blocked + "]"
	}
	return fmt.Sprintf("%-8s %s", c.Action, line)
}

// Changes lists what a run changed that the project does not have yet.
// protected and paths are as in [ApplyOptions].
func (s Store) Changes(id string, protected protect.Set, paths ...string) ([]Change, error) {
	h, stored, err := s.open(id, reading)
	if err != nil {
		return nil, err
	}
	defer h.release()
	both, err := h.openTrees()
	if err != nil {
		return nil, err
	}
	defer both.close()
	steps, err := h.check(both, stored, protected)
	if err != nil {
		return nil, err
	}
	steps, _, _ = Paths(paths).choose(steps)
	changes, covering := describe(steps), Paths(paths).covering()
	for _, name := range stored.Ignored {
		if len(paths) == 0 || covering(string(name)) != nil {
			changes = append(changes, Change{Action: Ignored, Kind: Special, Path: string(name), Detail: "special files are not applied"})
		}
	}
	return changes, nil
}

// describe shows a renamed folder as one change.
func describe(steps []step) []Change {
	from, gone := renames(steps, true)
	changes := []Change{}
	for i, s := range steps {
		if gone[i] {
			continue
		}
		change := s.change()
		if source, renamed := from[i]; renamed {
			change.Action, change.From = Renamed, string(steps[source].Path)
			change.Detail = detail(steps[source].Before, s.After)
		}
		changes = append(changes, change)
	}
	return changes
}

func (s step) change() Change {
	change := Change{Action: Changed, Kind: s.After.Kind, Path: string(s.Path), Detail: detail(s.Before, s.After), Blocked: s.blocked}
	if s.blocked == wasProtected {
		change.Detail = "" // a link's target is its content
	}
	switch {
	case s.After.Kind == "":
		change.Action, change.Kind = Deleted, s.Before.Kind
	case s.Before.Kind == "":
		change.Action = New
	}
	return change
}

func detail(before, after state) string {
	var notes []string
	switch {
	case after.Kind == "":
	case before.Kind == "":
		if after.Mode&0o002 != 0 || after.Kind == File && after.Mode&0o111 != 0 {
			notes = append(notes, fmt.Sprintf("mode %03o", after.Mode))
		}
	case before.Kind != after.Kind:
		notes = append(notes, "was a "+string(before.Kind))
	case before.Mode != after.Mode:
		notes = append(notes, fmt.Sprintf("mode %03o -> %03o", before.Mode, after.Mode))
	}
	if after.Kind == Symlink {
		notes = append(notes, "link to "+string(after.Content))
	}
	return strings.Join(notes, ", ")
}

func summarize(changes []Change) string {
	counts := map[Action]int{}
	for _, change := range changes {
		counts[change.Action]++
	}
	var parts []string
	for _, action := range []Action{New, Changed, Deleted, Renamed} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	return strings.Join(parts, ", ")
}

// A printableError keeps the file names in an error from acting on a terminal.
type printableError struct{ error }

func (e printableError) Error() string { return printable.Line(e.error.Error()) }

func (e printableError) Unwrap() error { return e.error }
