package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/login"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

func loginCommand() command {
	return command{
		name: "login", summary: "Sign a coding agent in, once for every project",
		forms: []string{"[flags] AGENT [-- COMMAND [ARG...]]"}, verbs: config.AgentNames(), checkArgs: checkAgent,
		define: func(flags *pflag.FlagSet) action {
			options := cli.Options{Version: currentVersion()}
			flags.StringArrayVar(&options.Flags.Allow, "allow", nil, "allow the hosts that `RULE` matches, such as your company's sign-in server")
			flags.StringArrayVar(&options.Flags.Env, "env", nil, "pass or set the variable `NAME[=VALUE]`")
			return func(args []string) (int, error) { return signIn(options, args[0], args[1:]) }
		},
	}
}

func checkAgent(args []string) error {
	if len(args) == 0 || !slices.Contains(config.AgentNames(), args[0]) {
		return usagef("name one of the agents %s", strings.Join(config.AgentNames(), ", "))
	}
	return nil
}

// signIn works in an empty folder, so that no repository has a say in the account.
func signIn(options cli.Options, agent string, command []string) (status int, err error) {
	how, err := config.SignInOf(agent)
	if err != nil {
		return 0, err
	}
	if options.Dir, err = os.MkdirTemp("", "egressbox-login-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(options.Dir)
	if options.Command.Args = command; len(command) == 0 {
		options.Command.Args = how.Command
	}
	options.Flags.Preset, options.Flags.Allow = []string{agent}, append(options.Flags.Allow, how.Hosts...)
	result := &launch.SignIn{Agent: agent, Err: errors.New("your settings give it its own folder on the host, or no sandbox")}
	options.SignIn = result
	switch status, err = cli.Run(options); {
	case err != nil:
		return status, err
	case !result.IsStored:
		return cmp.Or(status, 1), fmt.Errorf("nothing has changed for %s: %w", agent, result.Err)
	case result.HoldsTokens:
		report(agent + " is signed in for every project; its tokens stay outside the sandbox")
	default:
		report(agent + " is signed in for every project; each sandbox gets a copy of its key, which credentials in your settings would spare you")
	}
	return 0, nil
}

func logoutCommand() command {
	return command{
		name: "logout", summary: "Forget what egressbox login stored", forms: []string{"AGENT"}, verbs: config.AgentNames(),
		checkArgs: func(args []string) error {
			if len(args) > 1 {
				return usageError("name one agent")
			}
			return checkAgent(args)
		},
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				folders, err := dirs.Find()
				if err != nil {
					return 0, err
				}
				existed, err := login.In(folders.State, args[0]).Remove(context.Background())
				if existed {
					say("%s is signed out; to revoke its tokens too, use your account's page", args[0])
				} else if err == nil {
					say("%s was not signed in by egressbox login", args[0])
				}
				return 0, err
			}
		},
	}
}
