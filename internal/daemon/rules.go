package daemon

import (
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
)

// savedRules gives the API the rules of the user's file, and shows the others that hold beside them.
type savedRules struct {
	scope *workspace.Scope
	config.Editor
}

func (s savedRules) List() ([]api.Rule, error) {
	saved, err := s.Rules()
	if err != nil {
		return nil, err
	}
	var rules []api.Rule
	for _, rule := range saved {
		rules = append(rules, api.Rule{
			Rule: rule.Rule, Decision: api.Effect(rule.Decision), Project: rule.Project, Profile: rule.Profile,
			Source: string(rule.Source), ReadOnly: rule.Profile != "",
		})
	}
	settings, err := s.settingsFor("")
	if err != nil {
		return nil, err
	}
	addOthers := func(effect api.Effect, merged []policy.Rule) {
		for _, rule := range merged {
			if !s.isUsers(rule.Source) {
				rules = append(rules, api.Rule{Rule: rule.String(), Decision: effect, Source: rule.Source, ReadOnly: true})
			}
		}
	}
	addOthers(api.Allow, settings.Network.Policy.Allow)
	addOthers(api.Deny, settings.Network.Policy.Deny)
	return rules, nil
}

// settingsFor reads the settings as a run in the project would now.
func (s savedRules) settingsFor(project string) (*config.Settings, error) {
	// Unlike Load, this does not run the presets' tools again.
	if settings, err := s.scope.Settings.Reload(); err == nil && project == "" {
		return settings, nil
	} else if err == nil {
		return settings.ForProject(project)
	}
	request := s.scope.Request
	request.Project = project
	return config.Load(request)
}

func (s savedRules) isUsers(source string) bool {
	return isIn(s.scope.Settings.Files.User, source)
}

func (s savedRules) CheckAllow(rule policy.Rule, project string) error {
	settings, err := s.settingsFor(project)
	if err != nil {
		return err
	}
	limits := settings.Network.Policy
	// The user's own strict list is the very one that grows.
	limits.Ceilings = slices.DeleteFunc(slices.Clone(limits.Ceilings), func(ceiling policy.Ceiling) bool { return s.isUsers(ceiling.Source) })
	if reasons := workspace.WhyFutile(rule, limits); len(reasons) > 0 {
		return fmt.Errorf("%w: %s", api.ErrRefused, reasons[0])
	}
	return nil
}

func (s savedRules) Forget(rule policy.Rule, project string, lists []api.Effect) (bool, error) {
	decisions := make([]config.Choice, len(lists))
	for i, list := range lists {
		decisions[i] = config.Choice(list)
	}
	return s.ForgetFrom(rule, project, decisions...)
}
