// Package toolsettings brings the user's settings for a preset's tool into a sandbox, without
// their secrets, so that the tool is as careful there as on the host. It only reads.
package toolsettings

import (
	"fmt"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/toolsettings/packagetool"
	"github.com/egressbox/egressbox/internal/toolsettings/seed"
)

const maxFileSize = 1 << 20

// Host is what the settings are read from.
type Host struct {
	Home, Project string
	Environ       []string
	Settings      *config.Settings
	// UsesMise says that PATH leads into mise's folder.
	UsesMise bool
	// Refuse says why a path must not be read, or returns nil.
	Refuse func(path string) error
	// Shows reports whether the sandbox sees the host's own path, and CouldWrite whether any could have written it.
	Shows, CouldWrite func(path string) bool
	// HasMounts is false on macOS. RealPath gives a kept folder's path inside, with no link in it.
	HasMounts bool
	RealPath  func(folder string) string
	// Interception is empty until there is a broker.
	Interception
}

// Interception is what a tool needs to use the run's credentials.
type Interception struct {
	// Placeholders are by their credential's variable.
	Placeholders map[string]string
	Bundle       []byte
}

// Brought is what a sandbox gets. No edit of it reaches the host.
type Brought struct {
	// Files are copies, by their path inside.
	Files map[string][]byte
	// Shown are the host's own paths, which hold no secret.
	Shown []string
	// Seeds lie in kept folders, and Copies stand in for files of the project. Both are by their path inside, and writable.
	Seeds, Copies map[string]seed.Seed
	// Variables yield to environment.set and environment.pass.
	Variables map[string]string
	// Notices name each guard that could not be kept.
	Notices []string
}

// A bringer collects one preset's settings.
type bringer struct {
	Host
	*Brought
	preset string
}

// Bring collects the settings for each preset in force.
func Bring(host Host) *Brought {
	brought := &Brought{Files: map[string][]byte{}, Variables: map[string]string{}, Seeds: map[string]seed.Seed{}, Copies: map[string]seed.Seed{}}
	for _, preset := range host.Settings.Presets {
		b := bringer{host, brought, preset}
		b.bringPackageTool()
		b.bringAgent()
	}
	if host.UsesMise {
		bringer{host, brought, packagetool.Mise}.bringMise()
	}
	return brought
}

func (b bringer) notice(format string, args ...any) {
	from := "preset " + b.preset
	if b.preset == packagetool.Mise {
		from = b.preset
	}
	b.Notices = append(b.Notices, from+": "+fmt.Sprintf(format, args...))
}

func (b bringer) inHome(names ...string) string {
	return filepath.Join(b.Home, filepath.Join(names...))
}

// pathIn returns the absolute path that a variable holds, or else the usual one.
func (b bringer) pathIn(variable, usual string) string {
	if moved := envlist.Get(b.Environ, variable); filepath.IsAbs(moved) {
		return filepath.Clean(moved)
	}
	return usual
}

// read returns one of the user's files. If it is there and cannot be used, a notice says so.
func (b bringer) read(path string) (content []byte, ok bool) { return b.readAtMost(path, maxFileSize) }

func (b bringer) readAtMost(path string, limit int64) (content []byte, ok bool) {
	content, err := fsutil.ReadSmall(path, limit)
	if fsutil.IsAbsent(err) {
		return nil, false
	} else if err == nil {
		err = b.Refuse(path)
	}
	if err != nil {
		b.notice("your settings in %s do not apply inside: %v", path, err)
		return nil, false
	}
	return content, true
}
