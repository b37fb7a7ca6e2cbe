// Command egressbox runs a command in a sandbox whose only way out is a filtering proxy.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/cli"
	_ "github.com/egressbox/egressbox/internal/cli/earlyexec" // takes a plain exec over
	_ "github.com/egressbox/egressbox/internal/cli/earlyrun"  // starts a run's launcher
	"github.com/egressbox/egressbox/internal/headstart"
	"github.com/egressbox/egressbox/internal/printable"
)

// A command is one subcommand. Help, completion and the man page are all made from these.
type command struct {
	name    string
	forms   []string // what may follow the name
	summary string
	// verbs are the words that may come first among the arguments.
	verbs []string
	// takesCommand stops the parsing of flags at the first other word.
	takesCommand bool
	// checkArgs, if set, judges the arguments before the action gets them.
	checkArgs func(args []string) error
	// define adds the flags, and returns what to do once they are parsed.
	define func(flags *pflag.FlagSet) action
}

// An action returns the exit status. With an error, 0 stands for 125.
type action func(args []string) (int, error)

func allCommands() []command {
	return []command{
		runCommand(), startCommand(), execCommand(), psCommand(), publishCommand(), stopCommand(), loginCommand(), logoutCommand(),
		attachCommand(), serveCommand(), approvalsCommand(), allowCommand(), denyCommand(), forgetCommand(), modeCommand(),
		explainCommand(), logCommand(), configCommand(), changesCommand(), cacheCommand(), doctorCommand(),
		connectCommand(), completionCommand(), manCommand(), versionCommand(),
	}
}

func main() {
	status, err := dispatch(os.Args[1:])
	headstart.End()
	if err != nil {
		report(err.Error())
		if status == 0 {
			status = cli.StatusFailed
		}
	}
	os.Exit(status)
}

func dispatch(args []string) (int, error) {
	switch {
	case len(args) == 0:
		printHelp(os.Stderr)
		return cli.StatusFailed, nil
	case args[0] == "--version":
		args = []string{"version"}
	case args[0] == "help" && len(args) > 1:
		args = []string{args[1], "--help"}
	case args[0] == "help", args[0] == "--help", args[0] == "-h":
		printHelp(os.Stdout)
		return 0, nil
	}
	chosen, err := findCommand(args[0])
	if err != nil {
		return 0, err
	}
	flags, act := chosen.flags()
	err = parseFlags(flags, args[1:])
	if err == nil && chosen.checkArgs != nil {
		err = chosen.checkArgs(flags.Args())
	}
	status := 0
	if err == nil {
		status, err = act(flags.Args())
	}
	if errors.Is(err, pflag.ErrHelp) {
		chosen.printHelp(os.Stdout, flags)
		return 0, nil
	}
	if _, isUsage := errors.AsType[usageError](err); isUsage {
		err = fmt.Errorf("%w; see: egressbox %s --help", err, chosen.name)
	}
	return status, err
}

func findCommand(name string) (command, error) {
	var names []string
	for _, candidate := range allCommands() {
		if candidate.name == name {
			return candidate, nil
		}
		names = append(names, candidate.name)
	}
	return command{}, fmt.Errorf("there is no command %q%s; see: egressbox --help", name, didYouMean(name, names, ""))
}

// report writes a message to standard error. Only its indented lines start anew,
// so a file name cannot pass for a message of ours.
func report(message string) {
	lines := strings.Split(message, "\n  ")
	for i, line := range lines {
		lines[i] = printable.Line(line)
	}
	fmt.Fprintln(os.Stderr, "egressbox: "+strings.Join(lines, "\n  "))
}

// say writes one line of a command's result.
func say(format string, args ...any) {
	fmt.Println(printable.Line(fmt.Sprintf(format, args...)))
}
