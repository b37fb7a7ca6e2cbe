// Package workspace says where a command is given: the project, egressbox's folders, and which settings apply there.
package workspace

import (
	"fmt"
	"os"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// A Place is where a command is given: the user's folders, the project, and the flags.
type Place struct {
	Dirs    dirs.Dirs
	Project project.Project
	Request config.Request
}

// Locate finds the project around dir, which is the working folder if empty.
func Locate(dir string, flags config.Flags) (Place, error) {
	folders, err := dirs.Find()
	if err != nil {
		return Place{}, err
	}
	found, err := project.Find(dir, folders.Home)
	if err != nil {
		return Place{}, err
	}
	request := config.Request{
		Dirs: folders, Project: found.Root, WorkDir: found.Dir, Env: os.Environ(), Flags: flags,
		Trust: hosttrust.NewRecord(folders.State, folders.Cache).With(found.Root),
	}
	return Place{Dirs: folders, Project: found, Request: request}, nil
}

// Editor returns an editor for the user's file, which need not be sound.
func (p Place) Editor() (config.Editor, error) {
	file, err := p.Request.UserFile()
	return config.Editor{Dirs: p.Dirs, File: file}, err
}

// ProjectRoot returns the project's folder, for a command that cannot do without one.
func (p Place) ProjectRoot() (string, error) {
	if p.Project.Root == "" {
		return "", fmt.Errorf("%s is never a project; change to a project's folder", p.Project.Dir)
	}
	return p.Project.Root, nil
}

// A Scope is a place with its settings.
type Scope struct {
	Place
	Settings *config.Settings
}

// Load is [Locate], and then reads the settings.
func Load(dir string, flags config.Flags) (*Scope, error) {
	place, err := Locate(dir, flags)
	if err != nil {
		return nil, err
	}
	return place.Load()
}

// Load reads the settings.
func (p Place) Load() (*Scope, error) {
	settings, err := config.Load(p.Request)
	if err != nil {
		return nil, err
	}
	return &Scope{Place: p, Settings: settings}, nil
}

// IsFullAccess reports whether the settings switch the sandbox off.
func (s *Scope) IsFullAccess() bool { return s.Settings.Isolation.Mode.Value == config.FullAccess }

// Trust knows what sandboxes could write, for a command that has no file view to say.
func (s *Scope) Trust() hosttrust.Record {
	var granted []string
	for _, path := range s.Settings.Filesystem.AllowWrite {
		granted = append(granted, path.Path)
	}
	return s.Request.Trust.With(granted...)
}
