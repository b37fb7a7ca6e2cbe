package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/workspace"
)

func configCommand() command {
	verbs := []string{"show", "check", "path", "schema"}
	return command{
		name: "config", summary: "Show or check the settings, or print their path or JSON Schema",
		forms: []string{"[flags] show|check|path|schema"}, verbs: verbs, checkArgs: oneVerb(verbs, 0),
		define: func(flags *pflag.FlagSet) action {
			var options cli.Options
			asJSON := flags.Bool("json", false, "with show, print JSON")
			defineSettingsFlags(flags, &options)
			return func(args []string) (int, error) {
				switch args[0] {
				case "schema":
					return 0, config.WriteSchema(os.Stdout)
				case "show":
					return 0, showConfig(options, *asJSON)
				}
				place, err := workspace.Locate(options.Dir, options.Flags)
				if err != nil {
					return 0, err
				}
				if args[0] == "check" {
					return 0, checkConfig(place)
				}
				file, err := place.Request.UserFile()
				if err == nil {
					say("%s", file)
				}
				return 0, err
			}
		},
	}
}

func showConfig(options cli.Options, asJSON bool) error {
	scope, err := loadScope(options)
	if err != nil {
		return err
	}
	if asJSON {
		return scope.Settings.WriteJSON(os.Stdout)
	}
	return scope.Settings.WriteText(os.Stdout)
}

func checkConfig(place workspace.Place) error {
	warnings, err := config.Check(place.Request)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		report("warning: " + warning)
	}
	say("the settings are valid")
	return nil
}
