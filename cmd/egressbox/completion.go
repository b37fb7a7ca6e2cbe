package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/config"
)

func completionCommand() command {
	shells := []string{"bash", "zsh", "fish"}
	return command{
		name: "completion", summary: "Print a completion script for a shell",
		forms: []string{"bash|zsh|fish"}, verbs: shells, checkArgs: oneVerb(shells, 0),
		define: func(*pflag.FlagSet) action {
			return func(args []string) (int, error) {
				map[string]func(io.Writer){"bash": writeBash, "zsh": writeZsh, "fish": writeFish}[args[0]](os.Stdout)
				return 0, nil
			}
		},
	}
}

// flagChoices holds the values of each flag that has only a few.
var flagChoices = map[string]string{
	"preset":  strings.Join(config.PresetNames(), " "),
	"sandbox": "read-only workspace-write full-access",
	"network": "filtered off open",
	"ask":     "on-request untrusted never",
	"backend": "auto bwrap builtin seatbelt app",
}

func (c command) eachFlag(visit func(flag *pflag.Flag, value, usage string)) {
	flags, _ := c.flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		value, usage := describeFlag(flag)
		visit(flag, value, usage)
	})
}

// quoted makes one word of our own help text, for all three shells.
func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func writeBash(out io.Writer) {
	fmt.Fprint(out, `_egressbox() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} words= flags=
  case $COMP_CWORD:${COMP_WORDS[1]} in
`)
	var names []string
	for _, c := range allCommands() {
		names = append(names, c.name)
	}
	fmt.Fprintf(out, "    1:*) words=%s ;;\n", quoted(strings.Join(names, " ")))
	for _, c := range allCommands() {
		var flags []string
		var choices strings.Builder
		c.eachFlag(func(flag *pflag.Flag, _, _ string) {
			flags = append(flags, "--"+flag.Name)
			if values := flagChoices[flag.Name]; values != "" {
				fmt.Fprintf(&choices, "\n      [[ $previous == --%s ]] && words=%s", flag.Name, quoted(values))
			}
		})
		fmt.Fprintf(out, "    *:%s)\n      words=%s flags=%s%s\n      ;;\n", c.name, quoted(strings.Join(c.verbs, " ")), quoted(strings.Join(flags, " ")), &choices)
	}
	fmt.Fprint(out, `  esac
  if [[ $previous == -- ]]; then
    COMPREPLY=($(compgen -c -- "$current"))
  else
    [[ $current == -* ]] && words=$flags
    COMPREPLY=($(compgen -W "$words" -- "$current"))
  fi
}
complete -o default -F _egressbox egressbox
`)
}

func writeZsh(out io.Writer) {
	fmt.Fprint(out, "#compdef egressbox\n_egressbox() {\n  if (( CURRENT == 2 )); then\n    local -a subcommands=(\n")
	for _, c := range allCommands() {
		fmt.Fprintf(out, "      %s\n", quoted(c.name+":"+c.summary))
	}
	fmt.Fprint(out, "    )\n    _describe command subcommands\n    return\n  fi\n  shift words; (( CURRENT-- ))\n  case $words[1] in\n")
	escape := strings.NewReplacer("[", `\[`, "]", `\]`, ":", `\:`).Replace
	for _, c := range allCommands() {
		fmt.Fprintf(out, "    %s) _arguments -S", c.name)
		c.eachFlag(func(flag *pflag.Flag, value, usage string) {
			spec := "*--" + flag.Name + "[" + escape(usage) + "]"
			if values := flagChoices[flag.Name]; values != "" {
				spec += ":" + escape(value) + ":(" + values + ")"
			} else if value != "" {
				spec += ":" + escape(value) + ":_files"
			}
			fmt.Fprintf(out, " \\\n      %s", quoted(spec))
		})
		if c.takesCommand {
			fmt.Fprint(out, " \\\n      '*::command:_normal'")
		} else {
			fmt.Fprintf(out, " \\\n      %s", quoted("*:argument:("+strings.Join(c.verbs, " ")+")"))
		}
		fmt.Fprint(out, " ;;\n")
	}
	fmt.Fprint(out, "  esac\n}\nif [[ $funcstack[1] == _egressbox ]]; then _egressbox \"$@\"; else compdef _egressbox egressbox; fi\n")
}

func writeFish(out io.Writer) {
	for _, c := range allCommands() {
		fmt.Fprintf(out, "complete -c egressbox -f -n __fish_use_subcommand -a %s -d %s\n", c.name, quoted(c.summary))
		within := "complete -c egressbox -n " + quoted("__fish_seen_subcommand_from "+c.name)
		if len(c.verbs) > 0 {
			fmt.Fprintf(out, "%s -f -a %s\n", within, quoted(strings.Join(c.verbs, " ")))
		}
		c.eachFlag(func(flag *pflag.Flag, value, usage string) {
			argument := ""
			if values := flagChoices[flag.Name]; values != "" {
				argument = " -x -a " + quoted(values)
			} else if value != "" {
				argument = " -r"
			}
			fmt.Fprintf(out, "%s -l %s%s -d %s\n", within, flag.Name, argument, quoted(usage))
		})
	}
}
