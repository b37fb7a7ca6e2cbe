package config

import "github.com/egressbox/egressbox/internal/printable"

// Pinning returns these settings for a sandbox that is about to start. Where
// canReplace says that the sandbox could put a file of its own in the place of a
// settings file, [Settings.Reload] keeps what that file held at [Load].
func (s *Settings) Pinning(canReplace func(path string) bool) *Settings {
	if s.inputs == nil {
		return s
	}
	pinned, in := *s, *s.inputs
	for _, f := range []**file{&in.admin, &in.user} {
		if kept := **f; !kept.isStream && canReplace(kept.path) {
			kept.isPinned = true
			*f = &kept
		}
	}
	pinned.inputs = &in
	return &pinned
}

// IsPinned reports whether edits to one of [Settings.Files] are not followed.
func (s *Settings) IsPinned(path string) bool {
	in := s.inputs
	return in != nil && (in.user.isPinned && path == in.user.path || in.admin.isPinned && path == in.admin.path)
}

// rechecked notes a change to a pinned file, and takes nothing from it.
func (f *file) rechecked() *file {
	now := *f
	if now.state = f.stateNow(); now.state != f.state {
		now.notices = []string{printable.Line(f.path) + " has changed, but this run keeps the rules that it started with, since the sandbox can write that folder; run the command again"}
	}
	return &now
}
