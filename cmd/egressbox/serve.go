package main

import (
	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/serve"
	"github.com/egressbox/egressbox/internal/server"
)

func serveCommand() command {
	return command{
		name: "serve", summary: "Serve metrics, the approvals API and its page for all your runs", forms: []string{"[flags]"},
		define: func(flags *pflag.FlagSet) action {
			options := serve.Options{Version: currentVersion(), Notify: report}
			flags.StringVar(&options.Listen, "listen", server.DefaultAddress, "serve the API on `ADDR` (default "+server.DefaultAddress+")")
			flags.StringVar(&options.Flags.Config, "config", "", "use `FILE` in place of the user's settings")
			return func(args []string) (int, error) {
				if err := atMost(0, args); err != nil {
					return 0, err
				}
				return 0, serve.Run(options)
			}
		},
	}
}
