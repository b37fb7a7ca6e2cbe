package config

import (
	"context"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	pollInterval = 200 * time.Millisecond
	// A file that is empty or gone is probably being saved, so it gets longer to settle.
	blankPolls = 3
)

// fileStates are those of the administrator's and the user's files.
type fileStates [2]fileState

func (in *inputs) asRead() fileStates { return fileStates{in.admin.state, in.user.state} }

func (f *file) stateNow() fileState {
	if f.isStream || f.isPinned {
		return f.state
	}
	return stateOf(f.path)
}

func stateOf(path string) fileState {
	info, err := os.Stat(path)
	if fsutil.IsAbsent(err) {
		return fileState{missing: true}
	}
	if err == nil && info.Size() > maxComparedSize {
		return fileState{size: info.Size(), modified: info.ModTime().UnixNano()}
	}
	_, found, err := readRegular(path, maxFileSize)
	if err != nil {
		return fileState{fault: err.Error()}
	}
	return found
}

// Watch follows the user's and the administrator's files until ctx ends. Within
// a second of each edit, one made since [Load] too, it calls changed with the
// result of [Settings.Reload]. After an error the last good settings should stay in force.
// notify gets a notice of each edit to a file that is read only once.
func (s *Settings) Watch(ctx context.Context, changed func(*Settings, error), notify func(string)) {
	if s.inputs == nil {
		return
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	handled, unfollowed := s.inputs.asRead(), s.inputs.filesReadOnce()
	previous, unchangedPolls := handled, 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, f := range unfollowed {
			for _, notice := range f.poll() {
				notify(notice)
			}
		}
		now := fileStates{s.inputs.admin.stateNow(), s.inputs.user.stateNow()}
		if unchangedPolls++; now != previous {
			previous, unchangedPolls = now, 0
		}
		if now == handled {
			continue
		}
		next, err := s.Reload()
		// Good settings count at once. A fault or a blank may be half a save.
		if err == nil && (next.inputs.vanished == nil || unchangedPolls >= blankPolls) {
			s, handled = next, next.inputs.asRead()
			changed(next, nil)
		} else if err != nil && unchangedPolls >= blankPolls {
			handled = now
			changed(nil, err)
		}
	}
}
