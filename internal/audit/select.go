package audit

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const maxNameLength = 128

// LoggedName bounds a sandbox's name. What is cut, or lost to JSON, is replaced
// by a digest, so that two jobs never come to share a name.
func LoggedName(name string) string {
	if len(name) <= maxNameLength && utf8.ValidString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	digest := fmt.Sprintf("...%x", sum[:8])
	return strings.ToValidUTF8(name[:min(len(name), maxNameLength-len(digest))], "") + digest
}

// A Selection is a part of the log. The zero Selection is all of it.
type Selection struct {
	Runs  []string  // ids and names; none stands for every run
	Since time.Time // older lines are left out
}

func (s Selection) isAll() bool { return len(s.Runs) == 0 && s.Since.IsZero() }

func (s Selection) isRecent(line entry) bool { return !line.Time.Before(s.Since) }

// wantedRuns maps each id or name that was asked for to whether a run has had it.
type wantedRuns map[string]bool

func (s Selection) wanted() wantedRuns {
	wanted := wantedRuns{}
	for _, run := range s.Runs {
		wanted[LoggedName(run)] = false
	}
	return wanted
}

// match reports whether a run is wanted, and notes that it exists.
func (w wantedRuns) match(id, name string) bool {
	matched := len(w) == 0
	for _, key := range [...]string{id, name} {
		if _, ok := w[key]; ok && key != "" {
			w[key], matched = true, true
		}
	}
	return matched
}

// unknown returns an error that names what no run has matched.
func (w wantedRuns) unknown() error {
	var missing []string
	for key, found := range w {
		if !found {
			missing = append(missing, fmt.Sprintf("%q", key))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("no run in the audit log has the id or name %s; a run is there once it has used the network, until its lines are rotated away",
		strings.Join(missing, " or "))
}
