package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// ErrEmpty says that there is no run to suggest an allowlist for.
var ErrEmpty = errors.New("no run has used the network yet; run the command in a sandbox first")

// Suggest writes, as a settings file, the allowlist that the last run to use the
// network needed. It leaves out what was refused on purpose, or for a reason
// that no allow rule would change. Unless plainJSON is set, comments mark the
// hosts that were not reached.
func Suggest(out io.Writer, stateDir string, plainJSON bool) error {
	run, events, dropped, err := lastRun(stateDir)
	if err != nil {
		return err
	}
	reached := neededRules(events)
	rules := slices.AppendSeq([]string{}, maps.Keys(reached))
	slices.Sort(rules)
	if plainJSON {
		return json.NewEncoder(out).Encode(map[string]map[string][]string{"network": {"allowedDomains": rules}})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "// What run %s asked for. The command chose these names: keep only those you trust.\n", printable.Line(run))
	if dropped > 0 {
		fmt.Fprintf(&text, "// The log only counts %d of its decisions, so hosts may be missing.\n", dropped)
	}
	text.WriteString("{\n  \"network\": {\n    \"allowedDomains\": [\n")
	for _, rule := range rules {
		fmt.Fprintf(&text, "      %q,", rule)
		if !reached[rule] {
			text.WriteString(" // was not allowed")
		}
		text.WriteString("\n")
	}
	text.WriteString("    ],\n  },\n}\n")
	_, err = io.WriteString(out, text.String())
	return err
}

// lastRun reads the log twice, so that it holds only one run's events, and those without repeats.
func lastRun(stateDir string) (run string, events map[policy.Event]bool, dropped int, err error) {
	scan := func(visit func(entry)) error {
		log := reader{stateDir: stateDir}
		defer log.close()
		return log.read(func(line entry) error { visit(line); return nil })
	}
	var last time.Time
	err = scan(func(line entry) {
		// A summary is written late, perhaps after another run's lines.
		if line.Since.IsZero() || line.Time.After(last) {
			run, last = line.Run, line.Time
		}
	})
	if err != nil {
		return "", nil, 0, err
	}
	events = map[policy.Event]bool{}
	err = scan(func(line entry) {
		if line.Run == run {
			dropped += line.Dropped
			events[policy.Event{Host: line.Host, Port: line.Port, Verdict: policy.Verdict{Decision: line.Decision, Reason: line.Reason}}] = true
		}
	})
	if err == nil && len(events) == 0 {
		err = ErrEmpty
	}
	return run, events, dropped, err
}

// neededRules maps each rule to whether the run was allowed what it names.
func neededRules(events map[policy.Event]bool) map[string]bool {
	connected := map[policy.Host]bool{}
	for event := range events {
		connected[event.Host] = connected[event.Host] || event.Port != 0
	}
	rules := map[string]bool{}
	for event := range events {
		// A look-up stands for every port, so a connection says more.
		if !event.Host.IsValid() || event.Port == 0 && connected[event.Host] || !wantsRule(event.Verdict) {
			continue
		}
		rule := policy.RuleFor(event.Target()).String()
		if _, err := policy.ParseAllowRule(rule); err == nil {
			rules[rule] = rules[rule] || event.Allows()
		}
	}
	return rules
}

func wantsRule(verdict policy.Verdict) bool {
	switch verdict.Reason {
	case policy.ReasonNotListed, policy.ReasonTimeout, policy.ReasonNetworkOff:
		return true
	default:
		return verdict.Decision != policy.Blocked
	}
}
