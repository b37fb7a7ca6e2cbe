package config

import (
	"path/filepath"

	"github.com/egressbox/egressbox/internal/printable"
)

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

// A readOnce is a file that a sandbox could write. It is looked at again only to say what has changed.
type readOnce struct {
	atLaunch *file
	read     func() (*file, error)
	why      string

	polled, told fileState
	// last is what it held when it was last valid, or nil if that was at launch.
	last      keyValues
	isInvalid bool
}

func (in *inputs) filesReadOnce() (all []*readOnce) {
	add := func(f *file, why string, read func() (*file, error)) {
		all = append(all, &readOnce{atLaunch: f, read: read, why: why, polled: f.state, told: f.state})
	}
	for _, f := range []*file{in.admin, in.user} {
		if f.isPinned {
			add(f, "the sandbox can write that folder", func() (*file, error) { return in.request.readFile(f.path, maxRepositorySize) })
		}
	}
	for _, f := range append([]*file{in.repository}, in.enclosing...) {
		if f.path != "" {
			request := in.request
			request.Project = filepath.Dir(filepath.Dir(f.path))
			add(f, "a repository's file is read once", request.readRepository)
		}
	}
	return all
}

// poll returns the notices for a change that has settled.
func (o *readOnce) poll() []string {
	now := stateOf(o.atLaunch.path)
	hasSettled := now == o.polled
	if o.polled = now; !hasSettled || now == o.told {
		return nil
	}
	o.told = now
	consequence := "waits for the next run: this one keeps the rules that it started with, since " + o.why
	edited, err := o.read()
	wasInvalid := o.isInvalid
	if o.isInvalid = err != nil; o.isInvalid && wasInvalid {
		return nil
	} else if o.isInvalid {
		return []string{printable.Line(o.atLaunch.path) + ": a change that `egressbox config check` should look at " + consequence}
	}
	atLaunch, before := o.atLaunch.writtenValues(), o.last
	if before == nil {
		before = atLaunch
	}
	o.last = edited.writtenValues()
	return atLaunch.describe(before, o.last, o.atLaunch.path, consequence)
}
