package main

import (
	"errors"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/egressbox/egressbox/internal/daemon"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
)

func serveCommand() command {
	return command{
		name: "serve", summary: "Serve metrics and approvals for all your runs, and optionally a shared proxy",
		forms: []string{"[flags]"}, checkArgs: atMost(0),
		define: func(flags *pflag.FlagSet) action {
			options := daemon.Options{Version: currentVersion(), Notify: report}
			flags.StringVar(&options.Listen, "listen", runlink.DefaultAddress, "serve the API on `ADDR` (default "+runlink.DefaultAddress+")")
			flags.StringVar(&options.ProxyListen, "proxy-listen", "", "serve an HTTP and SOCKS5 proxy for other programs on `ADDR`")
			flags.DurationVar(&options.Drain, "drain", daemon.DefaultDrain, "give the proxy's transfers `DURATION` to finish after SIGTERM (default "+daemon.DefaultDrain.String()+")")
			flags.StringVar(&options.Flags.Config, "config", "", "use `FILE` in place of the user's settings")
			logStdout := flags.Bool("log-stdout", false, "write the proxy's audit lines to standard output too")
			return func(args []string) (int, error) {
				if flags.Changed("drain") && (options.ProxyListen == "" || options.Drain < 0) {
					return 0, errors.New("--drain needs --proxy-listen, and a time that is not negative")
				}
				if *logStdout {
					if options.ProxyListen == "" {
						return 0, errors.New("--log-stdout needs --proxy-listen; for your runs' lines, use: egressbox log --follow --json")
					}
					options.AuditLines = os.Stdout
				}
				options.NotifiesTerminal = term.IsTerminal(int(os.Stderr.Fd()))
				return 0, daemon.Run(options)
			}
		},
	}
}
