package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/cli/doctor"
	"github.com/egressbox/egressbox/internal/workspace"
)

func doctorCommand() command {
	return command{
		name: "doctor", summary: "Start a real sandbox, and report on each layer (exit 1 if a run cannot start)",
		forms: []string{"[flags]"}, checkArgs: atMost(0),
		define: func(flags *pflag.FlagSet) action {
			var options cli.Options
			asJSON := flags.Bool("json", false, "print JSON")
			flags.StringVar(&options.Flags.Backend, "backend", "", "try the back end `NAME`")
			definePlaceFlags(flags, &options)
			return func(args []string) (int, error) {
				place, err := workspace.Locate(options.Dir, options.Flags)
				if err != nil {
					return 0, err
				}
				findings := doctor.Examine(place)
				if err := findings.Print(os.Stdout, *asJSON); err != nil || findings.Healthy() {
					return 0, err
				}
				return 1, nil
			}
		},
	}
}
