package sharedproxy

import (
	"context"
	"maps"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const secretPollInterval = 400 * time.Millisecond

// A stamp differs once a file has been written, replaced or removed, or its mode has changed.
type stamp struct {
	id             fsutil.FileID
	size, modified int64
	mode           os.FileMode
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	id, _ := fsutil.IDOf(path)
	return stamp{id, info.Size(), info.ModTime().UnixNano(), info.Mode()}
}

// stamps are those of the tokens, keys and secrets that the settings name, by path.
type stamps map[string]stamp

// note is for just before a file is read, so that no later change is missed.
func (s stamps) note(path string) {
	if _, noted := s[path]; !noted && path != "" {
		s[path] = stampOf(path)
	}
}

func (s stamps) now() stamps {
	fresh := make(stamps, len(s))
	for path := range s {
		fresh.note(path)
	}
	return fresh
}

// watch calls changed for each new state of the files, once that has lasted from one poll to the next.
func watch(ctx context.Context, asRead func() stamps, changed func()) {
	ticker := time.NewTicker(secretPollInterval)
	defer ticker.Stop()
	var previous, handled stamps
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		read := asRead()
		now := read.now()
		if maps.Equal(now, read) {
			handled = nil
		} else if maps.Equal(now, previous) && !maps.Equal(now, handled) {
			handled = now
			changed()
		}
		previous = now
	}
}
