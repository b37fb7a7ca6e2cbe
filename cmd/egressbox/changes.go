package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/egressbox/egressbox/internal/cli"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/overlay"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace"
)

// statusApplyBlocked lets a script tell a conflict from a failure.
const statusApplyBlocked = 1

type changesOptions struct {
	cli.Options
	asJSON, skipBlocked, force bool
	// paths is nil unless there is a "--".
	paths []string
}

func changesCommand() command {
	verbs := []string{"list", "diff", "apply", "discard"}
	return command{
		name: "changes", summary: "Review, apply or discard what an --overlay run changed",
		forms: []string{"[flags] list|diff|apply [RUN] [-- PATH...]", "[flags] discard [RUN]"}, verbs: verbs,
		define: func(flags *pflag.FlagSet) action {
			var options changesOptions
			flags.BoolVar(&options.asJSON, "json", false, "with list, print JSON")
			flags.BoolVar(&options.skipBlocked, "skip-blocked", false, "with apply, write the other changes when some are blocked")
			flags.BoolVar(&options.force, "force", false, "with discard, go on though an unfinished apply may have left a file's only copy in the overlay")
			definePlaceFlags(flags, &options.Options)
			return func(args []string) (int, error) {
				if dash := flags.ArgsLenAtDash(); dash > 0 {
					args, options.paths = args[:dash:dash], args[dash:]
				}
				if err := oneVerb(verbs, 1)(args); err != nil {
					return 0, err
				}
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
	if name == "" && len(o.paths) == 1 {
		// A run's whole id after "--" is no path.
		if run, err := store.Choose("", o.paths[0]); err == nil && run.ID == o.paths[0] {
			name, o.paths = run.ID, nil
		}
	}
	switch {
	case o.paths != nil && verb == "discard":
		return usageError("discard takes no paths; apply those that you want, and then discard the rest")
	case o.paths != nil && (len(o.paths) == 0 || slices.Contains(o.paths, "")):
		return usageError("a path is missing after --") // as from an unset variable, which must not mean all
	}
	if verb == "list" && name == "" && o.paths == nil {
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
	paths, err := inProject(o.paths, place.Project.Dir, chosen.Project)
	if err != nil {
		return err
	}
	switch verb {
	case "list":
		changes, err := store.Changes(chosen.ID, protected, paths...)
		if err != nil {
			return err
		}
		return printList(changes, o.asJSON, "no changes")
	case "diff":
		options := overlay.DiffOptions{Terminal: term.IsTerminal(int(os.Stdout.Fd())), Protected: protected, Paths: paths}
		if options.Terminal {
			options.Ignores = place.Ignores(chosen.Project)
		}
		notices, err := store.Diff(chosen.ID, os.Stdout, options)
		for _, notice := range notices {
			report(notice)
		}
		return err
	default:
		applied, err := store.Apply(chosen.ID, overlay.ApplyOptions{Protected: protected, SkipBlocked: o.skipBlocked, Paths: paths})
		if err == nil {
			say("%s", applied)
		}
		return err
	}
}

// inProject takes paths from the working folder. A link in the project is a change of its own, and is not followed.
func inProject(typed []string, dir, project string) (paths overlay.Paths, _ error) {
	for _, given := range typed {
		path := filepath.Clean(given)
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		top := ""
		for above := path; above != filepath.Dir(above); above = filepath.Dir(above) {
			if real, _ := filepath.EvalSymlinks(above); above == project || real == project {
				top = above
			}
		}
		if top == "" {
			return nil, fmt.Errorf("%s is not in the run's project, %s; paths start from the working folder", path, project)
		}
		paths = append(paths, filepath.ToSlash(filepath.Join(".", path[len(top):])))
	}
	return paths, nil
}

func printList[Item fmt.Stringer](items []Item, asJSON bool, none string) error {
	if asJSON {
		return json.NewEncoder(printable.JSON(os.Stdout)).Encode(append([]Item{}, items...))
	}
	if len(items) == 0 {
		report(none)
	}
	for _, item := range items {
		say("%s", item)
	}
	return nil
}
