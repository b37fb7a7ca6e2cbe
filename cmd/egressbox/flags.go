package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// A usageError is a fault in the command line. Its message points to the help.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

func (c command) flags() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(!c.takesCommand)
	flags.SortFlags = false
	return flags, c.define(flags)
}

func parseFlags(flags *pflag.FlagSet, args []string) error {
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		// An unset shell variable or a forgotten value must not fall back to the default.
		if flag.Name != scriptFlag && (value == "" || strings.HasPrefix(value, "--")) {
			return fmt.Errorf("--%s needs a value", flag.Name)
		}
		return flags.Set(flag.Name, value)
	})
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		typed := unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			typed = unknown.GetSpecifiedShortnames()
		}
		return usageError(err.Error() + didYouMean(typed, names, "--"))
	}
	if errors.Is(err, pflag.ErrHelp) {
		return err
	}
	if own, ok := errors.AsType[usageError](err); ok {
		return own
	}
	if err != nil {
		return usageError(err.Error())
	}
	// pflag drops these in silence, taking them for `go test`'s own.
	for _, arg := range args[:len(args)-flags.NArg()] {
		if strings.HasPrefix(arg, "-test.") {
			return usagef("unknown flag: %s", arg)
		}
	}
	return nil
}

func didYouMean(typed string, known []string, prefix string) string {
	const longestTypo = 40
	if len(known) == 0 || len(typed) < 2 || len(typed) > longestTypo {
		return ""
	}
	distance := func(name string) int {
		if strings.HasPrefix(name, typed) || strings.HasPrefix(typed, name) {
			return 1
		}
		return levenshtein.ComputeDistance(typed, name)
	}
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > 2 {
		return ""
	}
	return " (did you mean " + prefix + best + "?)"
}

func atMost(count int) func([]string) error {
	return func(args []string) error {
		if len(args) > count {
			return usagef("unexpected argument %q", args[count])
		}
		return nil
	}
}

// oneVerb wants one of verbs, and at most so many more arguments.
func oneVerb(verbs []string, more int) func([]string) error {
	return func(args []string) error {
		if len(args) == 0 {
			return usagef("give one of: %s", strings.Join(verbs, ", "))
		}
		if !slices.Contains(verbs, args[0]) {
			return usagef("%q is not one of: %s%s", args[0], strings.Join(verbs, ", "), didYouMean(args[0], verbs, ""))
		}
		return atMost(more)(args[1:])
	}
}
