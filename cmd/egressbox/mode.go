package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/workspace"
)

func modeCommand() command {
	return command{
		name: "mode", summary: "Show this project's mode, or save one", forms: []string{"[flags] [MODE]"},
		verbs: []string{string(config.ReadOnly), string(config.WorkspaceWrite), string(config.FullAccess)}, checkArgs: atMost(1),
		define: func(flags *pflag.FlagSet) action {
			var options cli.Options
			definePlaceFlags(flags, &options)
			return func(args []string) (int, error) {
				var saved config.Mode
				var err error
				if len(args) == 1 {
					if saved, err = saveMode(args[0], options); err != nil {
						return 0, err
					}
				}
				scope, err := loadScope(options)
				if err != nil {
					return 0, err
				}
				mode := scope.Settings.Isolation.Mode
				say("%s (%s)", mode.Value, scope.Settings.SourceOf("isolation.mode"))
				if saved != "" && saved != mode.Value {
					report(fmt.Sprintf("%s is saved, but %s outweighs it", saved, mode.Source))
				} else if mode.Value == config.FullAccess {
					report("full-access confines nothing, and filters no traffic")
				}
				return 0, nil
			}
		},
	}
}

func saveMode(text string, options cli.Options) (config.Mode, error) {
	mode, err := config.ParseMode(text)
	if err != nil {
		return "", err
	}
	place, err := workspace.Locate(options.Dir, options.Flags)
	if err != nil {
		return "", err
	}
	project, err := place.ProjectRoot()
	if err != nil {
		return "", err
	}
	editor, err := place.Editor()
	if err == nil {
		_, err = editor.SetMode(mode, project)
	}
	return mode, err
}
