package main

import (
	"math"
	"os"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
)

func cacheCommand() command {
	verbs := []string{"list", "prune"}
	return command{
		name: "cache", summary: "List or remove the folders that projects keep from run to run",
		forms: []string{"list [--json]", "prune [flags] [PROJECT_OR_ID...]"}, verbs: verbs, checkArgs: oneVerb(verbs, math.MaxInt),
		define: func(flags *pflag.FlagSet) action {
			var prune cli.Pruning
			asJSON := flags.Bool("json", false, "with list, print JSON")
			flags.BoolVar(&prune.All, "all", false, "with prune, take every project's, and not only those of projects that are gone")
			defineDuration(flags, &prune.OlderThan, "older-than", "with prune, take those unused for this `DURATION`, such as 30d")
			flags.BoolVar(&prune.Force, "force", false, "with prune, also remove agents' history and filesystem.keep's folders")
			flags.BoolVar(&prune.DryRun, "dry-run", false, "with prune, print what would go and remove nothing")
			return func(args []string) (int, error) {
				prune.Named = args[1:]
				switch isList := args[0] == "list"; {
				case isList && (len(args) > 1 || flags.NFlag() > 1 || flags.NFlag() == 1 && !flags.Changed("json")):
					return 0, usageError("list takes only --json")
				case isList:
					return 0, cli.PrintCaches(os.Stdout, *asJSON)
				case *asJSON:
					return 0, usageError("--json goes only with list")
				case prune.All && len(prune.Named) > 0:
					return 0, usageError("give --all or projects, and not both")
				}
				return prune.Run(os.Stdout, report)
			}
		},
	}
}
