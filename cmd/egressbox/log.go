package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/audit"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

func logCommand() command {
	return command{
		name: "log", summary: "Print the audit log", forms: []string{"[flags]"}, checkArgs: atMost(0),
		define: func(flags *pflag.FlagSet) action {
			var view audit.View
			flags.BoolVarP(&view.Follow, "follow", "f", false, "wait for more")
			flags.BoolVar(&view.Blocked, "blocked", false, "print only what was blocked")
			flags.BoolVar(&view.JSON, "json", false, "print JSON")
			suggest := flags.Bool("suggest", false, "print the allowlist that the selected runs needed, or the last run")
			flags.StringArrayVar(&view.Runs, "run", nil, "select the runs that have this `ID_OR_NAME` (repeatable)")
			var since time.Duration
			defineDuration(flags, &since, "since", "select the last `DURATION`, such as 30m, 2h or 7d")
			return func([]string) (int, error) {
				if *suggest && (view.Follow || view.Blocked) {
					return 0, usageError("--suggest goes with neither --follow nor --blocked")
				}
				if since > 0 {
					view.Since = time.Now().Add(-since)
				}
				folders, err := dirs.Find()
				if err != nil {
					return 0, err
				}
				if *suggest {
					return 0, printSuggestion(folders.State, view)
				}
				return 0, audit.Print(context.Background(), os.Stdout, folders.State, view, report)
			}
		},
	}
}

func printSuggestion(stateDir string, view audit.View) error {
	suggestion, err := audit.Suggest(stateDir, view.Selection)
	if err != nil {
		return err
	}
	write := suggestion.WriteText
	if view.JSON {
		write = suggestion.WriteJSON
	}
	if err := write(os.Stdout); err != nil {
		return err
	}
	for _, note := range suggestion.Notes {
		report(note)
	}
	return nil
}
