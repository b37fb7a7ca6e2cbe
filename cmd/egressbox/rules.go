package main

import (
	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
)

// A ruleEdit is one of allow, deny and forget.
type ruleEdit struct {
	parse func(string) (policy.Rule, error)
	apply func(config.Editor, policy.Rule, string) (bool, error)
	// changed and unchanged are formats that take the rule and the place.
	changed, unchanged string
	// wanted is what the edit is meant to bring about, if that can be told.
	wanted config.Choice
}

func allowCommand() command {
	return ruleEdit{
		parse: policy.ParseAllowRule, apply: config.Editor.Allow, wanted: config.Allow,
		changed: "allowed %s in %s", unchanged: "%s is already allowed in %s",
	}.command("allow", "Save an allow rule; running sandboxes follow")
}

func denyCommand() command {
	return ruleEdit{
		parse: policy.ParseDenyRule, apply: config.Editor.Deny,
		changed: "denied %s in %s", unchanged: "%s is already denied in %s",
	}.command("deny", "Save a deny rule; running sandboxes follow")
}

func forgetCommand() command {
	return ruleEdit{
		parse: policy.ParseDenyRule, apply: config.Editor.Forget,
		changed: "removed %s from %s", unchanged: "there is no rule %s in %s",
	}.command("forget", "Remove a saved rule")
}

func (e ruleEdit) command(name, summary string) command {
	return command{
		name: name, summary: summary, forms: []string{"[flags] RULE..."},
		define: func(flags *pflag.FlagSet) action {
			var options cli.Options
			forProject := flags.Bool("project", false, "use this project's entry in the user's settings")
			definePlaceFlags(flags, &options)
			return func(args []string) (int, error) { return 0, e.run(args, options, *forProject) }
		},
	}
}

func (e ruleEdit) run(args []string, options cli.Options, forProject bool) error {
	if len(args) == 0 {
		return usageError("give a rule, such as example.com")
	}
	rules := make([]policy.Rule, len(args))
	for i, arg := range args {
		var err error
		if rules[i], err = e.parse(arg); err != nil {
			return err
		}
	}
	place, err := workspace.Locate(options.Dir, options.Flags)
	if err != nil {
		return err
	}
	editor, err := place.Editor()
	if err != nil {
		return err
	}
	project, where := "", editor.File
	if forProject {
		if project, err = place.ProjectRoot(); err != nil {
			return err
		}
		where += ", for " + project
	}
	for _, rule := range rules {
		changed, err := e.apply(editor, rule, project)
		if err != nil {
			return err
		}
		if changed {
			say(e.changed, rule, where)
		} else {
			say(e.unchanged, rule, where)
		}
	}
	if e.wanted == config.Allow {
		for _, warning := range place.Overruled(rules) {
			report(warning)
		}
	}
	return nil
}
