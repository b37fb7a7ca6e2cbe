package fileview

import (
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A heldConfig is a git config under a mask. If git locked it and it is as it was, the mask refused a change.
type heldConfig struct {
	path, stamp string
	locked      atomic.Bool
}

func stampOf(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	return fsutil.Stamp(info)
}

func (g *Guard) watchHeldConfigs(failed func(error)) {
	for _, path := range g.cleaner.Git.Held {
		if filepath.Base(path) == "config" {
			config := &heldConfig{path: path, stamp: stampOf(path)}
			g.configs = append(g.configs, config)
			failed(g.watcher.Note(filepath.Dir(path), "config.lock", &config.locked))
		}
	}
}

// noteRefusedConfig is needed since git blames a busy device, and `push -u` and husky even claim success.
func (g *Guard) noteRefusedConfig() {
	for _, config := range g.configs {
		if config.locked.Load() && stampOf(config.path) == config.stamp {
			g.cleaner.tell("git could not change the repository's config, which --git-write keeps read-only (" + config.path + "); " +
				"to record an upstream, a remote, a new submodule or a hooks folder, run that command on the host")
			return
		}
	}
}
