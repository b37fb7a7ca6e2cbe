package fileview

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// A journal is a cleanup on disk, followed by the path of each mount that was lost.
// Its run holds a lock on it, so one that is not locked belongs to a run that was killed.
type journal struct{ lock *flock.Flock }

func journalFolder(d dirs.Dirs) string { return filepath.Join(d.State, "cleanup-v1") }

func openJournal(d dirs.Dirs, c cleanup) (*journal, error) {
	if err := os.MkdirAll(journalFolder(d), 0o700); err != nil {
		return nil, err
	}
	j := &journal{flock.New(filepath.Join(journalFolder(d), rand.Text()+".json"))}
	err := j.lock.Lock()
	if err == nil {
		err = appendJSON(j, c)
	}
	if err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func appendJSON[Value any](j *journal, value Value) error {
	file, err := os.OpenFile(j.lock.Path(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewEncoder(file).Encode(value)
}

func (j *journal) close() {
	if j != nil {
		os.Remove(j.lock.Path())
		j.lock.Close()
	}
}

func journals(d dirs.Dirs) (paths []string) {
	entries, _ := os.ReadDir(journalFolder(d))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(journalFolder(d), entry.Name()))
	}
	return paths
}

// readJournal fails for an empty one, which a run that is starting is about to lock.
func readJournal(path string) (c cleanup, dropped []string, ok bool) {
	content, _ := os.ReadFile(path)
	values := json.NewDecoder(bytes.NewReader(content))
	if values.Decode(&c) != nil {
		return c, nil, false
	}
	for next := ""; values.Decode(&next) == nil; {
		dropped = append(dropped, next)
	}
	if c.Git == nil {
		c.Git = c.OlderGit
	}
	return c, dropped, true
}

// otherCleanups returns those of the runs that are going on.
func otherCleanups(d dirs.Dirs) (others []cleanup) {
	for _, path := range journals(d) {
		if c, _, ok := readJournal(path); ok {
			others = append(others, c)
		}
	}
	return others
}

// Recover does what [Guard.Finish] would have done for runs that were killed,
// and returns notices for the user. Call it before the project is found and the
// settings are read. With nothing to do, it costs one look at a folder.
func Recover(d dirs.Dirs) (notices []string) {
	for _, path := range journals(d) {
		j := &journal{flock.New(path, flock.SetFlag(os.O_RDONLY))}
		if locked, _ := j.lock.TryLock(); !locked {
			continue
		}
		c, dropped, ok := readJournal(path)
		if !ok {
			j.lock.Close()
			continue
		}
		if c.Git != nil {
			if _, err := os.Lstat(c.Git.CommonDir); fsutil.IsAbsent(err) {
				c.Git = nil
			}
		}
		cleaner := c.start(hosttrust.NewRecord(d.State, d.Cache), func(line string) {
			notices = append(notices, "after an earlier run that was killed: "+line)
		})
		for _, path := range dropped {
			cleaner.release(path)
		}
		// The run may have been killed between a correction and its notice.
		if c.Git != nil && c.Began != 0 {
			for _, folder := range []string{c.Git.CommonDir, filepath.Join(c.Git.CommonDir, "hooks")} {
				cleaner.tell(quarantine.Since(time.Unix(0, c.Began), folder)...)
			}
		}
		cleaner.finish()
		j.close()
	}
	return notices
}
