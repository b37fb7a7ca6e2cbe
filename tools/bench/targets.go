package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var errAbsent = errors.New("absent")

type key struct{ figure, contestant string }

// A cell holds a sample from each round, or why there is no figure.
type cell struct {
	samples []float64
	err     error
}

type results map[key]cell

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// gap says why the cell has no figure, if it has none.
func (c cell) gap() string {
	switch {
	case errors.Is(c.err, errAbsent):
		return "absent"
	case c.err != nil:
		return "failed"
	case len(c.samples) == 0:
		return "not run"
	}
	return ""
}

// String gives the median, and half the range as a share of it.
func (c cell) String() string {
	if gap := c.gap(); gap != "" {
		return gap
	}
	middle, decimals := median(c.samples), 0
	if middle < 100 {
		decimals = 1
	}
	text := strconv.FormatFloat(middle, 'f', decimals, 64)
	if len(c.samples) > 1 {
		text += fmt.Sprintf(" ±%.0f%%", 50*(slices.Max(c.samples)-slices.Min(c.samples))/middle)
	}
	return text
}

type direction string

const (
	atMost  direction = "at most"
	atLeast direction = "at least"
)

// A target bounds one figure as a multiple of another or, without a base, in its own unit.
type target struct {
	of        key
	direction direction
	bound     float64
	base      key
}

// noise is allowed where two times would be equal, or exactly tenfold, on a quiet machine.
const noise = 1.2

// drift, in MiB, is allowed where memory must not grow, since it moves with each garbage collection.
const drift = 1

func allTargets() []target {
	var targets []target
	targets = append(targets,
		target{key{"start", "egressbox"}, atMost, 2.8, key{"start", "bwrap"}},
		target{key{"start", "egressbox-builtin"}, atMost, 2, key{"start", "bwrap"}},
		target{key{"start-path", "egressbox-auto"}, atMost, 200, key{}},
		target{key{"start-grants", "egressbox-auto"}, atMost, 200, key{}})
	for _, ours := range []string{"egressbox", "egressbox-builtin"} {
		targets = append(targets,
			target{key{"start", ours}, atMost, 0.33, key{"start", "codex"}},
			target{key{"start-big", ours}, atMost, noise, key{"start", ours}})
	}
	for _, ours := range []string{"egressbox", "egressbox-captured"} {
		targets = append(targets,
			target{key{"stream", ours}, atLeast, 0.85, key{"stream", "direct"}},
			target{key{"stream-idle", ours}, atLeast, 0.85, key{"stream-idle", "direct"}},
			target{key{"upload", ours}, atLeast, 0.85, key{"upload", "direct"}},
			target{key{"streams", ours}, atLeast, 2, key{"streams", "squid"}},
			target{key{"intercepted", ours}, atLeast, 0.4, key{"intercepted", "direct"}},
			target{key{"intercepted-h2", ours}, atLeast, 0.4, key{"intercepted-h2", "direct"}},
			target{key{"npm", ours}, atMost, 1.05, key{"npm", "direct"}},
			target{key{"connections", ours}, atLeast, 1.3, key{"connections", "squid"}},
			target{key{"http", ours}, atLeast, 1, key{"http", "squid"}},
			target{key{"memory", ours}, atMost, 16, key{}},
			target{key{"memory-tunnels", ours}, atMost, 100, key{}})
	}
	targets = append(targets,
		target{key{"command", "egressbox-go"}, atMost, 0.5, key{"command", "bwrap"}},
		target{key{"command", "egressbox-exec"}, atMost, 1.2, key{"command", "bwrap"}},
		target{key{"sandboxes", "egressbox-go"}, atMost, 5, key{}})
	for _, ours := range []string{"egressbox-go", "egressbox-exec"} {
		for _, who := range []string{"owner", "init"} {
			targets = append(targets,
				target{key{who + " memory growth", ours}, atMost, drift, key{}},
				target{key{who + " descriptors", ours}, atMost, 1, key{who + " descriptors at first", ours}})
		}
	}
	for _, ours := range []string{"egressbox-outside", "egressbox-self", "egressbox-gateway"} {
		for _, figure := range []string{"stream", "connections"} {
			targets = append(targets, target{key{figure, ours}, atLeast, 0.9, key{figure, "egressbox-captured"}})
		}
	}
	targets = append(targets, target{key{"clients", "egressbox-gateway"}, atMost, 150, key{}})
	for _, r := range growthRows(1) {
		for _, c := range allContestants() {
			if r.suits(c) {
				targets = append(targets,
					target{key{r.name + " time ×10", c.name}, atMost, 10 * noise, key{r.name + " time", c.name}},
					target{key{r.name + " memory ×10", c.name}, atMost, 10, key{r.name + " memory", c.name}})
			}
		}
	}
	return targets
}

func (t target) unit() string {
	if strings.HasPrefix(t.of.figure, "start") {
		return "ms"
	}
	return "MiB"
}

func (t target) String() string {
	switch t.base.contestant {
	case "":
		return fmt.Sprintf("%s %g %s", t.direction, t.bound, t.unit())
	case t.of.contestant:
		return fmt.Sprintf("%s %g × its own %s", t.direction, t.bound, t.base.figure)
	}
	return fmt.Sprintf("%s %g × %s", t.direction, t.bound, t.base.contestant)
}

// judge counts a failure of ours as a miss. Without the other figure there is no verdict.
func (t target) judge(all results) (measured, verdict string) {
	if gap := all[t.of].gap(); gap != "" {
		return gap, "**missed**"
	}
	value, unit := median(all[t.of].samples), t.unit()
	if t.base != (key{}) {
		if gap := all[t.base].gap(); gap != "" {
			return t.base.contestant + " " + gap, "not judged"
		}
		value, unit = value/median(all[t.base].samples), "×"
	}
	verdict = "**missed**"
	if t.direction == atMost && value <= t.bound || t.direction == atLeast && value >= t.bound {
		verdict = "met"
	}
	return fmt.Sprintf("%.2f %s", value, unit), verdict
}
