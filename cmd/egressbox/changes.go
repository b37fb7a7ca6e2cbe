package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/overlay"
	"github.com/egressbox/egressbox/internal/workspace"
)

// statusApplyBlocked lets a script tell a conflict from a failure.
const statusApplyBlocked = 1

type changesOptions struct {
	cli.Options
	asJSON, skipBlocked, force bool
}

func changesCommand() command {
	verbs := []string{"list", "diff", "apply", "discard"}
	return command{
		name: "changes", summary: "Review, apply or discard what an --overlay run changed",
		forms: []string{"[flags] list|diff|apply|discard [RUN]"}, verbs: verbs, checkArgs: oneVerb(verbs, 1),
		define: func(flags *pflag.FlagSet) action {
			var options changesOptions
			flags.BoolVar(&options.asJSON, "json", false, "with list, print JSON")
			flags.BoolVar(&options.skipBlocked, "skip-blocked", false, "with apply, write the other changes when some are blocked")
			flags.BoolVar(&options.force, "force", false, "with discard, go on though an unfinished apply may have left a file's only copy in the overlay")
			definePlaceFlags(flags, &options.Options)
			return func(args []string) (int, error) {
				verb := args[0]
				if options.skipBlocked && verb != "apply" || options.asJSON && verb != "list" || options.force && verb != "discard" {
					return 0, usageError("--json goes only with list, --skip-blocked only with apply, and --force only with discard")
				}
				err := options.do(verb, append(args, "")[1])
				if _, isBlocked := errors.AsType[*overlay.BlockedError](err); isBlocked {
					return statusApplyBlocked, err
				}
				return 0, err
			}
		},
	}
}

func (o changesOptions) do(verb, name string) error {
	place, err := workspace.Locate(o.Dir, o.Flags)
	if err != nil {
		return err
	}
	store := overlay.NewStore(place.Dirs.State)
	if verb == "list" && name == "" {
		runs, err := store.Runs(place.Project.Root)
		if err != nil {
			return err
		}
		// One finished run needs no choosing. JSON keeps one shape for scripts.
		if len(runs) != 1 || runs[0].Running || runs[0].Problem != "" || o.asJSON {
			return printList(runs, o.asJSON, "no overlay run has changes here")
		}
		say("%s", runs[0])
		name = runs[0].ID
	}
	chosen, err := store.Choose(place.Project.Root, name)
	if err != nil {
		return err
	}
	if verb == "discard" {
		partlyApplied, err := store.Discard(chosen.ID, o.force)
		if err == nil {
			say("discarded %s", chosen.ID)
			if partlyApplied {
				report("what its unfinished apply did to the project is not undone")
			}
		}
		return err
	}
	protected, err := launch.Protected(place, chosen.Project)
	if err != nil {
		return err
	}
	switch verb {
	case "list":
		changes, err := store.Changes(chosen.ID, protected)
		if err != nil {
			return err
		}
		return printList(changes, o.asJSON, "no changes")
	case "diff":
		notices, err := store.Diff(chosen.ID, os.Stdout, overlay.DiffOptions{Terminal: term.IsTerminal(int(os.Stdout.Fd())), Protected: protected})
		for _, notice := range notices {
			report(notice)
		}
		return err
	default:
		applied, err := store.Apply(chosen.ID, overlay.ApplyOptions{Protected: protected, SkipBlocked: o.skipBlocked})
		if err == nil {
			say("%s", applied)
		}
		return err
	}
}

func printList[Item fmt.Stringer](items []Item, asJSON bool, none string) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(append([]Item{}, items...))
	}
	if len(items) == 0 {
		report(none)
	}
	for _, item := range items {
		say("%s", item)
	}
	return nil
}
