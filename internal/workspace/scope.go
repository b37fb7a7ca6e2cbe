// Package workspace says where a command is given: the project, egressbox's folders, and which settings apply there.
package workspace

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/policy"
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

// SaveRule puts an approver's answer in the user's file.
func (s *Scope) SaveRule(rule policy.Rule, forProject bool) error {
	editor, err := s.answerEditor()
	var project string
	switch {
	case err != nil:
		return err
	case forProject && s.Request.Project == "":
		return errors.New("there is no project to save it for")
	case forProject:
		project = s.Request.Project
	}
	_, err = editor.Allow(rule, project)
	return err
}

// SaveDenyRule is SaveRule for a deny rule, which holds for every project and client.
func (s *Scope) SaveDenyRule(rule policy.Rule) error {
	editor, err := s.answerEditor()
	if err == nil {
		_, err = editor.Deny(rule, "")
	}
	return err
}

// SaveToProfile is SaveRule for a client, whose profile stands for its project. An empty name is an error.
func (s *Scope) SaveToProfile(rule policy.Rule, profile string) error {
	editor, err := s.answerEditor()
	if err != nil {
		return err
	}
	if profile == "" {
		return errors.New("this client has no profile to save it in; give it one, or save it for every client")
	}
	_, err = editor.AllowInProfile(rule, profile)
	return err
}

func (s *Scope) answerEditor() (config.Editor, error) {
	file := s.Settings.Files.User
	switch {
	case s.Request.Flags.SkipUser:
		return config.Editor{}, errors.New("this sandbox does not use the user's settings; set Config.UserSettings")
	case s.Settings.IsPinned(file):
		// Only a mount keeps it from the sandbox, and the mount would end with the old file.
		return config.Editor{}, fmt.Errorf("%s lies in a folder that the sandbox can write; add the rule once the run has ended", file)
	}
	return config.Editor{Dirs: s.Dirs, File: file}, nil
}

// Overruled returns a warning for each allow rule that has no effect here.
func (p Place) Overruled(allowed []policy.Rule) (warnings []string) {
	settings, err := config.Load(p.Request)
	if err != nil {
		return []string{err.Error()}
	}
	for _, rule := range allowed {
		warnings = append(warnings, WhyFutile(rule, settings.Network.Policy)...)
	}
	return warnings
}

// WhyFutile says what keeps an allow rule from allowing anything. A rule of which
// a part takes effect, such as one port, is not futile.
func WhyFutile(rule policy.Rule, settings policy.Settings) (reasons []string) {
	if i := slices.IndexFunc(settings.Deny, func(denial policy.Rule) bool { return denial.Covers(rule) }); i >= 0 {
		reasons = append(reasons, fmt.Sprintf("%s stays blocked, because the deny rule %s (%s) wins", rule, settings.Deny[i], settings.Deny[i].Source))
	}
	for _, ceiling := range settings.Ceilings {
		if !slices.ContainsFunc(ceiling.Rules, rule.Overlaps) {
			reasons = append(reasons, fmt.Sprintf("%s goes beyond a strictAllowlist (%s), which wins", rule, ceiling.Source))
		}
	}
	return reasons
}
