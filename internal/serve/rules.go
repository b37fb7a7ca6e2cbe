package serve

import (
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/server"
	"github.com/egressbox/egressbox/policy"
)

// savedRules gives the API the rules of the user's file.
type savedRules struct{ editor config.Editor }

func (s savedRules) List() ([]server.Rule, error) {
	saved, err := s.editor.Rules()
	rules := make([]server.Rule, len(saved))
	for i, rule := range saved {
		rules[i] = server.Rule{
			Rule: rule.Rule, Decision: server.Effect(rule.Decision), Project: rule.Project,
			Source: string(rule.Source), ReadOnly: rule.Profile != "",
		}
	}
	return rules, err
}

func (s savedRules) Allow(rule policy.Rule, project string) error {
	_, err := s.editor.Allow(rule, project)
	return err
}

func (s savedRules) Deny(rule policy.Rule, project string) error {
	_, err := s.editor.Deny(rule, project)
	return err
}

func (s savedRules) Forget(rule policy.Rule, project string) (bool, error) {
	return s.editor.Forget(rule, project)
}
