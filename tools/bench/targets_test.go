package main

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func samples(values ...float64) cell { return cell{samples: values} }

func TestACellShowsItsMedianOrWhyItHasNone(t *testing.T) {
	for want, c := range map[string]cell{
		"4.3":       samples(4.26),
		"200 ±200%": samples(900, 100, 200),
		"25.0 ±60%": samples(40, 10, 30, 20),
		"not run":   {},
		"absent":    {err: fmt.Errorf("squid: %w", errAbsent)},
		"failed":    {samples: []float64{1}, err: errors.New("in the second round")},
	} {
		if got := c.String(); got != want {
			t.Errorf("%v shows as %q, want %q", c.samples, got, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	ours, theirs := key{"row", "egressbox"}, key{"row", "squid"}
	faster, shorter, smaller := target{ours, atLeast, 1.2, theirs}, target{ours, atMost, 3.5, theirs}, target{ours, atMost, 20, key{}}
	failed := cell{err: errors.New("reset")}
	for _, test := range []struct {
		target            target
		ours, theirs      cell
		measured, verdict string
	}{
		{faster, samples(1, 120, 130), samples(100), "1.20 ×", "met"},
		{faster, samples(119), samples(100), "1.19 ×", "**missed**"},
		{shorter, samples(14), samples(4), "3.50 ×", "met"},
		{shorter, samples(15), samples(4), "3.75 ×", "**missed**"},
		{smaller, samples(20), cell{}, "20.00 MiB", "met"},
		{smaller, samples(20.5), cell{}, "20.50 MiB", "**missed**"},
		{shorter, failed, samples(4), "failed", "**missed**"},
		{faster, samples(9), failed, "squid failed", "not judged"},
		{faster, samples(9), cell{err: errAbsent}, "squid absent", "not judged"},
		{faster, samples(9), cell{}, "squid not run", "not judged"},
	} {
		measured, verdict := test.target.judge(results{ours: test.ours, theirs: test.theirs})
		if measured != test.measured || verdict != test.verdict {
			t.Errorf("%v, with %v against %v: got %s, %s; want %s, %s", test.target, test.ours, test.theirs, measured, verdict, test.measured, test.verdict)
		}
	}
}

// A misspelt name would drop a target from the report without a word.
func TestTargetsNameFiguresThatAreMeasured(t *testing.T) {
	measured := []key{{}}
	for _, r := range allRows(1) {
		for _, c := range allContestants() {
			for _, f := range r.figures {
				if r.suits(c) {
					measured = append(measured, key{f.id, c.name})
				}
			}
		}
	}
	for _, target := range allTargets() {
		if !slices.Contains(measured, target.of) || !slices.Contains(measured, target.base) {
			t.Errorf("nothing measures %v or %v", target.of, target.base)
		}
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for _, args := range [][]string{
		{"-rows", "steam"}, {"-contestants", ""}, {"-rounds", "-1"}, {"stream"}, {"-hold", "1s"},
		{"-hold", "1s", "-rows", "start", "-contestants", "squid"},
	} {
		if _, err := parseFlags(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
	if o, err := parseFlags([]string{"-hold", "1s", "-rows", "http", "-contestants", "squid"}); err != nil || !o.hold || o.rounds != 1 {
		t.Errorf("a good -hold gave %+v, %v", o, err)
	}
}
