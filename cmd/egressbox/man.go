package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

func manCommand() command {
	return command{
		name: "man", summary: "Print the manual page, for man -l -", forms: []string{""}, checkArgs: atMost(0),
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				writeManual(os.Stdout)
				return 0, nil
			}
		},
	}
}

func writeManual(out io.Writer) {
	roff := strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace
	fmt.Fprintf(out, ".TH EGRESSBOX 1 \"\" \"egressbox %s\"\n.SH NAME\negressbox \\- %s\n", currentVersion(), tagline)
	fmt.Fprint(out, `.SH SYNOPSIS
.B egressbox run \-\-allow
.I HOST
.B \-\-
.I COMMAND
.SH DESCRIPTION
The command can write its project and read the system's folders.
Its only way out is a proxy and a DNS filter.
A host that no rule names waits for an approver, and is denied if there is none.
.SH COMMANDS
`)
	for _, c := range allCommands() {
		fmt.Fprintf(out, ".SS %s\n%s.\n.PP\n.nf\n", c.name, roff(c.summary))
		for _, form := range c.forms {
			fmt.Fprintf(out, "\\fBegressbox %s\\fR %s\n", c.name, roff(form))
		}
		fmt.Fprint(out, ".fi\n")
		c.eachFlag(func(flag *pflag.Flag, value, usage string) {
			names := "--" + flag.Name
			if flag.Shorthand != "" {
				names = "-" + flag.Shorthand + ", " + names
			}
			fmt.Fprintf(out, ".TP\n\\fB%s\\fR \\fI%s\\fR\n\\&%s\n", roff(names), roff(value), roff(usage))
		})
	}
	fmt.Fprint(out, `.SH EXIT STATUS
.B run
exits with the command's own status, or with:
.TP
123
The command succeeded, but \-\-fail\-on\-block saw a block.
.TP
125
egressbox itself failed, and the command never started.
Other commands exit 125 on bad usage or settings.
.TP
126
The command was refused, or cannot be executed.
.TP
127
The command was not found.
.TP
128+N
Signal N ended the command.
.SH FILES
.TP
.I ~/.config/egressbox/sandbox.json
The user's settings.
.TP
.I .egressbox/sandbox.json
A repository's settings, which can only tighten.
.TP
.I /etc/egressbox/sandbox.json
The administrator's settings.
.TP
.I ~/.local/state/egressbox/
The audit log, the API token and overlays.
.SH SEE ALSO
The full manual is in
.IR /usr/share/doc/egressbox/docs .
`)
}
