// Package audit writes and reads the log of every run's decisions.
//
// The log is JSON lines. Runs append whole batches without a lock, so none can
// hold up another; only rotation is locked.
package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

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
	// Since marks a summary, and is the time of the first event that it stands for.
	Since time.Time `json:"since,omitzero"`
}

func (e entry) inUTC() *entry {
	e.Time, e.Since = e.Time.UTC(), e.Since.UTC()
	return &e
}

// currentPath returns the file that is being written.
func currentPath(stateDir string) string { return filepath.Join(stateDir, "audit.jsonl") }

// rotatedPath returns the file that has been rotated age times.
func rotatedPath(stateDir string, age int) string {
	if age == 0 {
		return currentPath(stateDir)
	}
	return currentPath(stateDir) + "." + strconv.Itoa(age)
}

// appendLines adds lines in one write, which the system does not interleave with another.
// It returns how many of them are whole in the file.
func appendLines(stateDir string, lines []byte, maxSize int64) (int, error) {
	info, err := os.Stat(currentPath(stateDir))
	if err != nil {
		err = os.MkdirAll(stateDir, 0o700)
	} else if info.Size() >= maxSize {
		err = rotate(stateDir, maxSize)
	}
	if err != nil {
		return 0, err
	}
	file, err := os.OpenFile(currentPath(stateDir), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(lines)
	if torn := lines[bytes.LastIndexByte(lines[:n], '\n')+1 : n]; err != nil && len(torn) > 0 {
		blankOut(file, torn)
	}
	return bytes.Count(lines[:n], []byte{'\n'}), errors.Join(err, file.Close())
}

// blankOut turns the part of a line that was just appended into spaces, which
// takes no room, so that the next line is still JSON. Cutting it off could take
// another run's lines with it. If this fails, our own reader still copes.
func blankOut(appended *os.File, torn []byte) {
	end, err := appended.Seek(0, io.SeekCurrent)
	if err != nil {
		return
	}
	file, err := os.OpenFile(appended.Name(), os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	start, found := end-int64(len(torn)), make([]byte, len(torn))
	if _, err := file.ReadAt(found, start); err == nil && bytes.Equal(found, torn) {
		_, _ = file.WriteAt(bytes.Repeat([]byte{' '}, len(torn)), start)
	}
}

// rotate ages the files, unless another run is doing so or just has.
func rotate(stateDir string, maxSize int64) error {
	lock := flock.New(filepath.Join(stateDir, "audit.lock"))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	info, err := os.Stat(currentPath(stateDir))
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
