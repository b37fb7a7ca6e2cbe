package workspace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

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
