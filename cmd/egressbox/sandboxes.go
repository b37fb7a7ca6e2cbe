package main

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/printable"
)

const maxNameLength = 128

func startCommand() command {
	return command{
		name: "start", summary: "Start a sandbox that stays, and print its id", forms: []string{"[flags]"},
		checkArgs: func(args []string) error {
			if len(args) > 0 {
				return usagef("start takes no command; give %q to egressbox exec afterwards", args[0])
			}
			return nil
		},
		define: func(flags *pflag.FlagSet) action {
			parsed := defineSandboxFlags(flags)
			var idle time.Duration
			defineDuration(flags, &idle, "idle", "end the sandbox once no command has run for `DURATION`")
			attached := flags.Bool("attached", false, "stay in the foreground, and end the sandbox when standard input ends")
			return func([]string) (int, error) {
				options := parsed()
				if name := options.Name; len(name) > maxNameLength || printable.Line(name) != name || strings.HasPrefix(name, "-") {
					return 0, usagef("--name takes up to %d bytes of printable text, with no - first", maxNameLength)
				}
				options.Idle, options.Attached = idle, *attached
				return cli.Start(options)
			}
		},
	}
}

func execCommand() command {
	return command{
		name: "exec", summary: "Run a command in a live sandbox", takesCommand: true,
		forms: []string{"[flags] SANDBOX [--] COMMAND [ARG...]", "[flags] SANDBOX -c STRING"},
		define: func(flags *pflag.FlagSet) action {
			var options cli.ExecOptions
			script, passFDs := defineScriptFlag(flags), definePassFDFlag(flags)
			flags.StringVarP(&options.Command.Dir, "directory", "C", "", "start in `DIR`, relative to the sandbox's working folder")
			variables := flags.StringArray("env", nil, "pass or set the variable `NAME[=VALUE]`")
			defineDuration(flags, &options.Timeout, "timeout", "kill the command and all that it started after `DURATION`, and exit 124")
			defineReportingFlags(flags, &options.Reporting)
			return func(args []string) (_ int, err error) {
				if len(args) == 0 {
					return 0, usageError("give a sandbox's name or id, and a command")
				}
				// Flags may follow the sandbox too.
				if err := parseFlags(flags, args[1:]); err != nil {
					return 0, err
				}
				options.Sandbox, options.Command.Args, options.Command.Script = args[0], flags.Args(), script()
				if err := checkCommand(options.Command); err != nil {
					return 0, err
				}
				if options.Command.Env, err = withValues(*variables); err != nil {
					return 0, err
				}
				options.PassFDs = *passFDs
				return cli.Exec(options)
			}
		},
	}
}

// withValues gives each bare name the caller's value, if it has one.
func withValues(variables []string) (pairs []string, _ error) {
	for _, variable := range variables {
		name, _, hasValue := strings.Cut(variable, "=")
		if name == "" || strings.Contains(name, "*") {
			return nil, usagef("--env %s: exec takes one variable's whole name", variable)
		}
		if hasValue {
			pairs = append(pairs, variable)
		} else if value, isSet := os.LookupEnv(name); isSet {
			pairs = append(pairs, name+"="+value)
		}
	}
	return pairs, nil
}

func psCommand() command {
	return command{
		name: "ps", summary: "List the live sandboxes", forms: []string{"[--json]"}, checkArgs: atMost(0),
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			return func([]string) (int, error) { return 0, cli.PrintSandboxes(os.Stdout, *asJSON) }
		},
	}
}

func publishCommand() command {
	return command{
		name: "publish", summary: "Show a port of a live sandbox on the host's 127.0.0.1", forms: []string{"SANDBOX [HOSTPORT:]PORT"},
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				if len(args) != 2 {
					return 0, usageError("give a sandbox's name or id, and a port")
				}
				port, ok := config.ParsePublishedPort(args[1])
				if !ok {
					return 0, usagef("%q is not PORT or HOSTPORT:PORT, where a HOSTPORT of 0 takes a free one", args[1])
				}
				host, err := cli.Publish(args[0], port)
				if err == nil {
					say("127.0.0.1:%d", host)
				}
				return 0, err
			}
		},
	}
}

func stopCommand() command {
	return command{
		name: "stop", summary: "End live sandboxes, and all that runs in them", forms: []string{"SANDBOX..."},
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status int, _ error) {
				if len(args) == 0 {
					return 0, usageError("give a sandbox's name or id")
				}
				for _, sandbox := range args {
					if err := cli.Stop(sandbox); err != nil {
						report(err.Error())
						status = cli.StatusFailed
					}
				}
				return status, nil
			}
		},
	}
}
