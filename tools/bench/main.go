// Bench measures egressbox beside a direct connection, bare bwrap and its peers,
// in the test network, and prints the figures and the targets as Markdown. It
// runs the peers that it finds on PATH, and installs nothing.
//
//	make bench BENCHFLAGS='-rows stream,connections -contestants direct,egressbox,squid'
//
// To profile, run it without make, which strips the binary:
//
//	CGO_ENABLED=0 go run ./tools/bench -hold 30s -rows connections -contestants egressbox
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// pathVariable carries the caller's PATH into the test network, which sets its own.
const pathVariable = "EGRESSBOX_BENCH_PATH"

type options struct {
	rows        []row
	contestants []contestant
	rounds      int
	duration    time.Duration // of one sample
	quick, hold bool
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == "client" {
		exitOn(serveAsClient(route(os.Args[2])))
		return
	}
	if len(os.Args) == 2 && os.Args[1] == "owner" {
		exitOn(serveAsOwner())
		return
	}
	chosen, err := parseFlags(os.Args[1:])
	exitOn(err)
	if _, isInside := os.LookupEnv(pathVariable); !isInside {
		exitOn(os.Setenv(pathVariable, os.Getenv("PATH")))
		if chosen.hold {
			exitOn(keepOuterProc())
		}
	}
	testnet.Program(testnet.Options{Unrecorded: true}, func(t testnet.T) {
		b := newBench(t, chosen)
		b.admit()
		b.measure()
		fmt.Print(b.report())
	})
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
}

func parseFlags(args []string) (options, error) {
	var o options
	rowName, contestantName := func(r row) string { return r.name }, func(c contestant) string { return c.name }
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	rowList := flags.String("rows", joinNames(allRows(1), rowName), "what to measure")
	contestantList := flags.String("contestants", joinNames(allContestants(), contestantName), "whom to measure")
	flags.IntVar(&o.rounds, "rounds", 0, "samples behind each median (default 5, or 1 with -quick)")
	flags.DurationVar(&o.duration, "sample", 0, "the length of a sample (default 500ms, or 100ms with -quick)")
	flags.BoolVar(&o.quick, "quick", false, "only show that each measurement works, with a tenth of every count")
	hold := flags.Duration("hold", 0, "keep one contestant under one row's load this long, and print its pids for perf")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 || o.rounds < 0 || o.duration < 0 || *hold < 0 {
		return o, errors.New("give flags only, and no negative number; -h lists them")
	}
	rounds, duration, divisor := 5, 500*time.Millisecond, 1
	if o.quick {
		rounds, duration, divisor = 1, 100*time.Millisecond, 10
	}
	if o.rounds == 0 {
		o.rounds = rounds
	}
	if o.duration == 0 {
		o.duration = duration
	}
	var rowErr, contestantErr error
	o.rows, rowErr = choose(allRows(divisor), rowName, *rowList)
	o.contestants, contestantErr = choose(allContestants(), contestantName, *contestantList)
	if err := errors.Join(rowErr, contestantErr); err != nil || *hold == 0 {
		return o, err
	}
	if len(o.rows) != 1 || len(o.contestants) != 1 || !o.rows[0].suits(o.contestants[0]) || o.rows[0].table == growthTable {
		return o, errors.New("-hold needs one of -rows, other than a growth row, and one of -contestants that takes part in it")
	}
	o.hold, o.rounds, o.duration = true, 1, *hold
	return o, nil
}

func joinNames[T any](all []T, name func(T) string) string {
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	return strings.Join(names, ",")
}

// choose keeps the items that a comma-separated list names.
func choose[T any](all []T, name func(T) string, list string) ([]T, error) {
	wanted := strings.Split(list, ",")
	for _, one := range wanted {
		if !slices.ContainsFunc(all, func(item T) bool { return name(item) == one }) {
			return nil, fmt.Errorf("there is no %q: choose from %s", one, joinNames(all, name))
		}
	}
	return slices.DeleteFunc(all, func(item T) bool { return !slices.Contains(wanted, name(item)) }), nil
}
