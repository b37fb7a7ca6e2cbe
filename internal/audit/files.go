// Package audit writes and reads the log of every run's decisions.
//
// The log is JSON lines. Runs append whole batches without a lock, so none can
// hold up another; only rotation is locked.
package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/policy"
)

const (
	formatVersion = 1
	maxFileSize   = 16 << 20
	rotatedFiles  = 3
)

// An entry is one line of the log.
type entry struct {
	Version int `json:"v"` // first, so that a reader can find where a line starts
	policy.Event
	// Dropped counts the run's events that were left out before this one.
	Dropped int `json:"dropped,omitempty"`
}

// Path returns the file that is being written.
func Path(stateDir string) string { return filepath.Join(stateDir, "audit.jsonl") }

// rotatedPath returns the file that has been rotated age times.
func rotatedPath(stateDir string, age int) string {
	if age == 0 {
		return Path(stateDir)
	}
	return Path(stateDir) + "." + strconv.Itoa(age)
}

// appendLines adds lines in one write, which the system does not interleave with another.
func appendLines(stateDir string, lines []byte, maxSize int64) error {
	info, err := os.Stat(Path(stateDir))
	if err != nil {
		err = os.MkdirAll(stateDir, 0o700)
	} else if info.Size() >= maxSize {
		err = rotate(stateDir, maxSize)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(Path(stateDir), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// rotate ages the files, unless another run is doing so or just has.
func rotate(stateDir string, maxSize int64) error {
	lock := flock.New(filepath.Join(stateDir, "audit.lock"))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	info, err := os.Stat(Path(stateDir))
	switch {
	case err != nil || info.Size() < maxSize:
		return nil
	case !locked && info.Size() >= maxSize+maxFileSize:
		return fmt.Errorf("a stopped process holds %s, so the log cannot be rotated", lock.Path())
	case !locked:
		return nil
	}
	for age := rotatedFiles; age > 0; age-- {
		err := os.Rename(rotatedPath(stateDir, age-1), rotatedPath(stateDir, age))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
