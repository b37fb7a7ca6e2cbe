// Package headstart lets the command line have package sandbox start a launcher before there is
// a plan, with no public name for that. Where there is no such launcher, it does nothing.
package headstart

// Package sandbox sets these when it is initialised.
var (
	// Begin starts, in the background, the launcher that the next sandbox will probably need.
	Begin = func(string) {}
	// End discards the launcher, unless a sandbox has taken it.
	End = func() {}
)
