package main

import (
	"context"
	"fmt"
	"os"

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
			suggest := flags.Bool("suggest", false, "print the allowlist that the last run needed")
			return func(args []string) (int, error) {
				if *suggest && (view.Follow || view.Blocked) {
					return 0, usageError("--suggest goes with neither --follow nor --blocked")
				}
				folders, err := dirs.Find()
				if err != nil {
					return 0, err
				}
				if *suggest {
					return 0, audit.Suggest(os.Stdout, folders.State, view.JSON)
				}
				skipped, err := audit.Print(context.Background(), os.Stdout, folders.State, view)
				if skipped > 0 {
					report(fmt.Sprintf("lines that could not be read: %d", skipped))
				}
				return 0, err
			}
		},
	}
}
