package main

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"
)

const tagline = "run a command in a sandbox that reaches only the hosts you allow"

func printHelp(out io.Writer) {
	fmt.Fprintf(out, "egressbox: %s\n\n  egressbox run --allow example.com -- curl https://example.com\n\nCommands:\n", tagline)
	for _, c := range allCommands() {
		fmt.Fprintf(out, "  %-11s %s\n", c.name, c.summary)
	}
	fmt.Fprint(out, "\nSee `egressbox COMMAND --help` for a command's flags.\n")
}

func (c command) printHelp(out io.Writer, flags *pflag.FlagSet) {
	fmt.Fprintf(out, "%s.\n\nUsage:\n", c.summary)
	for _, form := range c.forms {
		fmt.Fprintf(out, "  egressbox %s %s\n", c.name, form)
	}
	if !flags.HasFlags() {
		return
	}
	fmt.Fprint(out, "\nFlags:\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		short := "    "
		if flag.Shorthand != "" {
			short = "-" + flag.Shorthand + ", "
		}
		value, usage := describeFlag(flag)
		fmt.Fprintf(out, "  %-32s %s\n", short+"--"+flag.Name+" "+value, usage)
	})
}

// describeFlag returns the name of the flag's value, which is empty for a switch, and its help.
func describeFlag(flag *pflag.Flag) (value, usage string) {
	value, usage = pflag.UnquoteUsage(flag)
	if flag.NoOptDefVal != "" {
		value = ""
	}
	return value, usage
}
