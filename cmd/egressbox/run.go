package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/workspace"
)

const scriptFlag = "command"

func runCommand() command {
	return command{
		name: "run", summary: "Run a command in a sandbox", takesCommand: true,
		forms: []string{"[flags] [--] COMMAND [ARG...]", "[flags] -c STRING"},
		define: func(flags *pflag.FlagSet) action {
			parsed := defineRunFlags(flags)
			passFDs := definePassFDFlag(flags)
			dryRun := flags.Bool("dry-run", false, "print the plan, and run nothing")
			return func(args []string) (int, error) {
				options := parsed()
				options.Command.Args, options.PassFDs = args, *passFDs
				if err := checkCommand(options.Command); err != nil {
					return 0, err
				} else if !*dryRun {
					return cli.Run(options)
				}
				scope, err := loadScope(options)
				if err != nil {
					return 0, err
				}
				return 0, cli.DryRun(scope, os.Stdout, options)
			}
		},
	}
}

func checkCommand(command launch.Command) error {
	switch {
	case command.Script == nil && len(command.Args) == 0:
		return usageError("give a command, or -c STRING")
	case command.Script != nil && len(command.Args) > 0:
		return usagef("-c takes one string, but %q follows it; quote the whole command", command.Args[0])
	}
	return nil
}

// defineRunFlags, like the two below, returns a function to call once the flags are parsed.
func defineRunFlags(flags *pflag.FlagSet) func() cli.Options {
	script, parsed := defineScriptFlag(flags), defineSandboxFlags(flags)
	return func() cli.Options {
		options := parsed()
		options.Command.Script = script()
		return options
	}
}

func defineScriptFlag(flags *pflag.FlagSet) func() *string {
	script := flags.StringP(scriptFlag, "c", "", "a shell `STRING`, which passes the command gate first")
	return func() *string {
		if !flags.Changed(scriptFlag) {
			return nil
		}
		return script
	}
}

func definePassFDFlag(flags *pflag.FlagSet) *[]int {
	return flags.IntSlice("pass-fd", nil, "give the command your descriptor `N` too, as opened with 3<FILE")
}

func defineSandboxFlags(flags *pflag.FlagSet) func() cli.Options {
	options := &cli.Options{Version: currentVersion()}
	defineSettingsFlags(flags, options)
	overlay := flags.Bool("overlay", false, "keep writes to the project aside, for egressbox changes")
	onCopy := flags.Bool("overlay-copy", false, "the same on a copy of the project, where folders can be renamed")
	flags.StringVar(&options.Continue, "continue", "", "work on the overlay that the run `RUN` left")
	flags.StringVar(&options.Name, "name", "", "the sandbox's `NAME`, for exec, the log and approvers")
	flags.StringVar(&options.MetricsListen, "metrics-listen", "", "serve this run's metrics on `ADDR`")
	defineReportingFlags(flags, &options.Reporting)
	return func() cli.Options {
		if *onCopy {
			options.Overlay = launch.CopyOverlay
		} else if *overlay || options.Continue != "" {
			options.Overlay = launch.AnyOverlay
		}
		for _, path := range []*string{&options.Outputs.Report, &options.Outputs.Events, &options.Outputs.Answers} {
			if *path != "" && !filepath.IsAbs(*path) && options.Dir != "" {
				*path = filepath.Join(options.Dir, *path)
			}
		}
		return *options
	}
}

func defineReportingFlags(flags *pflag.FlagSet, options *cli.Reporting) {
	flags.StringVar(&options.Outputs.Report, "report", "", "write what was allowed and blocked to `FILE` at exit: JSON, or a summary if it ends in .md")
	flags.StringVar(&options.Outputs.Events, "events", "", "write a line of JSON to `FILE` for each decision, question and notice")
	flags.StringVar(&options.Outputs.Answers, "answers", "", "read answers to the questions of --events from `FILE`")
	flags.BoolVar(&options.FailOnBlock, "fail-on-block", false, "exit 123 if the command succeeds but something was blocked")
	flags.BoolVarP(&options.Quiet, "quiet", "q", false, "leave out blocked hosts and hints; warnings stay")
	flags.BoolVarP(&options.Verbose, "verbose", "v", false, "also show the back end, allowed hosts and dropped variables")
}

func defineNetworkFlags(flags *pflag.FlagSet, settings *config.Flags) {
	flags.StringArrayVar(&settings.Allow, "allow", nil, "allow the hosts that `RULE` matches, such as example.com or *.example.com:443")
	flags.StringArrayVar(&settings.Deny, "deny", nil, "deny the hosts that `RULE` matches; deny wins")
	flags.StringArrayVar(&settings.Preset, "preset", nil, "add the preset `NAME`: "+strings.Join(config.PresetNames(), ", "))
	flags.StringVar(&settings.Profile, "profile", "", "use the profile `NAME` of the settings")
	flags.StringVar(&settings.Network, "network", "", "the network's `MODE`: filtered, off or open")
	flags.StringVar(&settings.Ask, "ask", "", "the approval `POLICY`: on-request, untrusted or never")
	flags.StringVar(&settings.Webhook, "webhook", "", "post questions to `URL`")
}

func defineSettingsFlags(flags *pflag.FlagSet, options *cli.Options) {
	settings := &options.Flags
	defineNetworkFlags(flags, settings)
	flags.StringVar(&settings.Sandbox, "sandbox", "", "the `MODE`: read-only, workspace-write or full-access")
	flags.StringArrayVar(&settings.Read, "read", nil, "let the command read `PATH`")
	flags.StringArrayVar(&settings.Write, "write", nil, "let the command write `PATH`")
	flags.StringArrayVar(&settings.Device, "device", nil, "let the command use the device `PATH`, such as /dev/dri or /dev/kvm")
	flags.BoolVar(&settings.GitWrite, "git-write", false, "let the command commit; hooks and config stay read-only")
	flags.StringArrayVar(&settings.Env, "env", nil, "pass or set the variable `NAME[=VALUE]`")
	flags.StringArrayVar(&settings.Publish, "publish", nil, "show `[HOSTPORT:]PORT` on the host's 127.0.0.1")
	flags.StringVar(&settings.Backend, "backend", "", "the back end's `NAME`: auto, bwrap, builtin, seatbelt or app")
	definePlaceFlags(flags, options)
}

// definePlaceFlags adds the flags that say whose settings are meant.
func definePlaceFlags(flags *pflag.FlagSet, options *cli.Options) {
	flags.StringVar(&options.Flags.Config, "config", "", "use `FILE` in place of the user's settings")
	flags.StringVarP(&options.Dir, "directory", "C", "", "work as if started in `DIR`")
}

// loadScope loads the settings, and reports what was ignored in them.
func loadScope(options cli.Options) (*workspace.Scope, error) {
	scope, err := options.Scope()
	if err == nil {
		for _, notice := range scope.Settings.Notices {
			report(notice)
		}
	}
	return scope, err
}
