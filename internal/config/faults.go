package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
)

const maxFaults = 100 // that `config check` lists; it says when there are more

// Faults are several errors, each to be shown on a line of its own.
type Faults []error

// Add appends an error that is not nil, or each of those that it holds.
func (f *Faults) Add(err error) {
	if several, ok := errors.AsType[Faults](err); ok {
		*f = append(*f, several...)
	} else if err != nil {
		*f = append(*f, err)
	}
}

// Err returns nil for no fault, and a single one as it is.
func (f Faults) Err() error {
	switch len(f) {
	case 0:
		return nil
	case 1:
		return f[0]
	}
	return f
}

func (f Faults) Unwrap() []error { return f }

func (f Faults) Error() string {
	lines := []string{fmt.Sprintf("the settings have %d faults:", len(f))}
	if len(f) > maxFaults {
		lines[0] = fmt.Sprintf("the settings have more than %d faults, of which these are the first:", maxFaults)
	}
	for _, fault := range f[:min(len(f), maxFaults)] {
		lines = append(lines, printable.Line(fault.Error()))
	}
	return strings.Join(lines, "\n  ")
}

// errListed is for a value that is unusable because of a fault that has been listed.
var errListed = errors.New("the fault has been listed")

// A faultList lets [Check] go on past a fault. A launch has a nil one, and stops at the first.
type faultList struct {
	found Faults
	said  map[string]bool
	// met counts repeats too.
	met int
	// lostFile says that a file could not be read at all, so merging would find faults that are none.
	lostFile bool
	hints    []string
}

// passOver lists err, and returns it only if the caller must stop.
func (l *faultList) passOver(err error) error {
	if l == nil || err == nil || len(l.found) > maxFaults {
		return err
	}
	l.met++
	if text := err.Error(); !errors.Is(err, errListed) && !l.said[text] {
		l.said[text] = true
		l.found.Add(err)
	}
	return nil
}

func (l *faultList) count() int {
	if l == nil {
		return 0
	}
	return l.met
}
