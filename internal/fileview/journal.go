package fileview

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// A journal is a cleanup on disk. Its run holds a lock on it, so one that is
// not locked belongs to a run that was killed.
type journal struct{ lock *flock.Flock }

func journalFolder(d dirs.Dirs) string { return filepath.Join(d.State, "cleanup-v1") }

// openJournal returns nil if there is nothing to clean up.
func openJournal(d dirs.Dirs, c cleanup) (*journal, error) {
	if c.Git == nil && len(c.Links) == 0 {
		return nil, nil
	}
	content, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(journalFolder(d), 0o700); err != nil {
		return nil, err
	}
	j := &journal{flock.New(filepath.Join(journalFolder(d), rand.Text()+".json"))}
	if err := j.lock.Lock(); err != nil {
		return nil, err
	}
	if err := os.WriteFile(j.lock.Path(), content, 0o600); err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func (j *journal) close() {
	if j != nil {
		os.Remove(j.lock.Path())
		j.lock.Close()
	}
}

// Recover does what [Guard.Finish] would have done for runs that were killed,
// and returns notices for the user. Call it before the project is found and the
// settings are read. With nothing to do, it costs one look at a folder.
func Recover(d dirs.Dirs) []string {
	entries, _ := os.ReadDir(journalFolder(d))
	var notices []string
	for _, entry := range entries {
		path := filepath.Join(journalFolder(d), entry.Name())
		j := &journal{flock.New(path, flock.SetFlag(os.O_RDONLY))}
		if locked, _ := j.lock.TryLock(); !locked {
			continue
		}
		var c cleanup
		// An empty one is about to be locked by a run that is starting.
		if content, _ := os.ReadFile(path); json.Unmarshal(content, &c) != nil {
			j.lock.Close()
			continue
		}
		if c.Git != nil {
			if _, err := os.Lstat(c.Git.CommonDir); fsutil.IsAbsent(err) {
				c.Git = nil
			}
		}
		for _, notice := range c.run() {
			notices = append(notices, "after an earlier run that was killed: "+notice)
		}
		j.close()
	}
	return notices
}
