package main

import (
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon"
	"github.com/egressbox/egressbox/internal/workspace"
)

func configCommand() command {
	verbs := []string{"show", "check", "path", "schema", "authority"}
	return command{
		name: "config", summary: "Show or check the settings, print their path or JSON Schema, or make an authority",
		forms: []string{"[flags] show|check|path|schema", "[flags] authority FOLDER"}, verbs: verbs,
		checkArgs: func(args []string) error {
			if len(args) == 0 || args[0] != "authority" {
				return oneVerb(verbs, 0)(args)
			}
			if len(args) == 1 || args[1] == "" {
				return usagef("name the folder for the certificate and its key")
			}
			return atMost(2)(args)
		},
		define: func(flags *pflag.FlagSet) action {
			var options cli.Options
			asJSON := flags.Bool("json", false, "with show, print JSON")
			defineSettingsFlags(flags, &options)
			return func(args []string) (int, error) {
				switch args[0] {
				case "schema":
					return 0, config.WriteSchema(os.Stdout)
				case "authority":
					return 0, makeAuthority(options, args[1])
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

func makeAuthority(options cli.Options, folder string) error {
	scope, err := workspace.LoadWithoutProject(options.Flags)
	if err != nil {
		return err
	}
	files, hosts, err := daemon.MakeAuthority(scope.Settings, folder)
	if err != nil {
		return err
	}
	report("made an authority for " + strings.Join(hosts, ", ") + "; give clients the certificate, never the key, and add this to the settings:")
	say(`"authority": {"certificateFile": %q, "keyFile": %q}`, files.CertificateFile, files.KeyFile)
	return nil
}
