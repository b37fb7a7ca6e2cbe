// Package dirwatch learns from the kernel, at once, that a name in a folder has changed.
package dirwatch

// Changes are the kinds of change to hear of.
type Changes int

// The kinds.
const (
	MovedAway Changes = iota // the name was renamed
	Written                  // it was made, replaced, written to or removed
)
