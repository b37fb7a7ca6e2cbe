package launch

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/dirwatch"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/overlay"
)

// watchHidden ends the run if the host renames a hidden file of the project, or a folder above one.
// On overlayfs the mask stays at the old name, and the file shows through at the new one.
func (s *Sandbox) watchHidden(options overlay.Options) (stop func(), err error) {
	hidden := map[string]fs.FileInfo{}
	for _, mask := range s.view.Plan.Watched {
		if fsutil.Within(mask.Path, options.Project) && options.Hidden(mask.Path) {
			if hidden[mask.Path], err = os.Lstat(mask.Path); err != nil {
				return func() {}, err
			}
		}
	}
	if len(hidden) == 0 {
		return func() {}, nil
	}
	watcher, err := dirwatch.New(dirwatch.MovedAway, func() {
		for path, was := range hidden {
			if now, err := os.Lstat(path); err != nil || !os.SameFile(was, now) {
				reason := fmt.Errorf("%s was moved on the host, which ends its protection by %s; run the command again", path, s.view.Rules.At(path).Rule.Name)
				s.kill(reason)
				s.warn(reason.Error())
				return
			}
		}
	})
	stop = func() {}
	if err == nil {
		stop = watcher.Close
	}
	for path := range hidden {
		for ; err == nil && path != options.Project; path = filepath.Dir(path) {
			err = watcher.Add(filepath.Dir(path), filepath.Base(path))
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot watch the project's denied files: %w; raise the fs.inotify limits, or use --overlay-copy", err)
	}
	return stop, err
}
