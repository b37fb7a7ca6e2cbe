package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
)

func explainCommand() command {
	return command{
		name: "explain", summary: "Say what a run would do with a host, a path or a command (exit 0 allow, 1 deny, 2 ask)",
		forms: []string{"[flags] HOST[:PORT]", "[flags] --path PATH", "[flags] -c STRING"},
		define: func(flags *pflag.FlagSet) action {
			path := flags.String("path", "", "explain the access to `PATH`")
			asJSON := flags.Bool("json", false, "print JSON")
			parsed := defineRunFlags(flags)
			return func(args []string) (int, error) {
				options := parsed()
				subjects := len(args)
				if *path != "" {
					subjects++
				}
				if options.Command.Script != nil {
					subjects++
				}
				if subjects != 1 {
					return 0, usageError("give one HOST, --path PATH or -c STRING")
				}
				scope, err := loadScope(options)
				if err != nil {
					return 0, err
				}
				var explanation cli.Explanation
				switch {
				case *path != "":
					explanation, err = cli.ExplainPath(scope, *path, options)
				case options.Command.Script != nil:
					explanation, err = cli.ExplainCommand(scope, options)
				default:
					explanation, err = cli.ExplainHost(scope, args[0])
				}
				if err != nil {
					return 0, err
				}
				return explanation.Status(), explanation.Print(os.Stdout, *asJSON)
			}
		},
	}
}
