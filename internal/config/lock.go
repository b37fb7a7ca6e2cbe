package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

const (
	lockRetry = 5 * time.Millisecond
	// lockPatience is the wait while nobody saves, and lockTimeout the wait in a queue that moves.
	lockPatience = 10 * time.Second
	lockTimeout  = time.Minute
)

// lockFile locks the folder that really holds a file, and returns the way to the file.
// Every name for the file leads to that folder, and a save does not replace it.
func lockFile(path string) (*flock.Flock, hosttrust.Resolved, error) {
	start := time.Now()
	var lastSave time.Time
	for progress := start; ; time.Sleep(lockRetry) {
		way := hosttrust.Resolve(path)
		folder := filepath.Dir(way.Path)
		lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
		if runtime.GOOS == "windows" { // it locks no folder
			lock = flock.New(way.Path + ".lock")
		}
		locked, err := lock.TryLock()
		if err != nil {
			return nil, way, fmt.Errorf("cannot lock its folder: %w", err)
		}
		if locked {
			if now := hosttrust.Resolve(path); now.Path == way.Path {
				return lock, now, nil
			}
			_ = lock.Close() // a link has just been changed
		}
		if way.Exists() && !way.Info.ModTime().Equal(lastSave) {
			lastSave, progress = way.Info.ModTime(), time.Now()
		}
		if time.Since(progress) > lockPatience || time.Since(start) > lockTimeout {
			return nil, way, fmt.Errorf("something keeps %q locked: a suspended egressbox, or any program that can read that folder, "+
				"a sandboxed one too; end it, or edit the file by hand", folder)
		}
	}
}
