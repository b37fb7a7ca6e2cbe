package main

import (
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/config/importer"
	"github.com/egressbox/egressbox/internal/daemon"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

func configCommand() command {
	verbs := []string{"show", "check", "path", "schema", "import", "authority"}
	return command{
		name: "config", summary: "Show, check or import settings, print their path or JSON Schema, or make an authority",
		forms: []string{"[flags] show|check|path|schema", "[--profile NAME] import FILE", "[flags] authority FOLDER"}, verbs: verbs,
		checkArgs: func(args []string) error {
			operands := map[string]string{"authority": "the folder for the certificate and its key", "import": "the other tool's settings file"}
			if len(args) == 0 || operands[args[0]] == "" {
				return oneVerb(verbs, 0)(args)
			}
			if len(args) == 1 || args[1] == "" {
				return usagef("name %s", operands[args[0]])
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
				case "import":
					return 0, importConfig(args[1], options.Flags.Profile)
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
		return scope.Settings.WriteJSON(printable.JSON(os.Stdout))
	}
	return scope.Settings.WriteText(os.Stdout)
}

func checkConfig(place workspace.Place) error {
	warnings, err := launch.Check(place)
	for _, warning := range warnings {
		report("warning: " + warning)
	}
	if err == nil {
		say("the settings are valid")
	}
	return err
}

func importConfig(file, profile string) error {
	folders, err := dirs.Find()
	if err != nil {
		return err
	}
	result, err := importer.Import(importer.Options{File: file, Home: folders.Home, Profile: profile})
	if err != nil {
		return err
	}
	report(printable.Line(file) + " is read as " + string(result.From) + "'s settings")
	for _, note := range result.Notes {
		report(note)
	}
	_, err = os.Stdout.Write(result.Settings)
	return err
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
