package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/hostdial"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// A Suggestion is the allowlist that some runs needed.
type Suggestion struct {
	// Notes name what it leaves out, and why. Each is a line of plain text.
	Notes []string

	runs    []*run
	needs   needs
	dropped int
}

// Suggest works out what the selected runs needed, or with the zero Selection the last
// run to use the network. It leaves out what was refused on purpose, or for a reason
// that no rule for the name would change.
//
// It reads the log twice, so that it holds only those runs' events, and those without repeats.
func Suggest(stateDir string, selection Selection) (*Suggestion, error) {
	history, err := chooseRuns(stateDir, selection)
	if err != nil {
		return nil, err
	}
	events, dropped := map[policy.Event]bool{}, map[string]int{}
	log := reader{stateDir: stateDir}
	defer log.close()
	err = log.readWithMarkers(func(line entry) error {
		if r := history.runs[line.Run]; r == nil || !r.chosen || !selection.isRecent(line) || line.Via == ViaCommand {
			return nil
		}
		count := line.Dropped
		if line.Detail == lostDetail && !line.Host.IsValid() {
			count++
		} else if line.Via != policy.ViaUDP || line.Decision == policy.Blocked { // QUIC's fallback has a line of its own.
			events[policy.Event{Host: line.Host, Port: line.Port, Verdict: line.Verdict, Detail: line.Detail}] = true
		}
		if count > 0 {
			dropped[line.droppedKind()] += count
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	own, _ := hostdial.OwnAddresses() // Without them a suggestion may not be enough, but opens no more.
	s := &Suggestion{runs: history.chosen, needs: findNeeds(events, own)}
	s.Notes = slices.Concat(s.needs.notes, history.notes)
	for _, kind := range slices.Sorted(maps.Keys(dropped)) {
		s.dropped += dropped[kind]
		s.Notes = append(s.Notes, fmt.Sprintf("left out %s (%s): the log counts them but has no hosts for them", counted(dropped[kind], "decision"), kind))
	}
	for i, note := range s.Notes {
		s.Notes[i] = printable.Line(note)
	}
	return s, nil
}

// droppedKind says what the events were that e counts. Only a summary's are like itself.
func (e entry) droppedKind() string {
	if e.Since.IsZero() {
		return "of any kind"
	}
	return fmt.Sprintf("%s, %s", e.Decision, e.Reason)
}

// WriteJSON writes a settings file in plain JSON.
func (s *Suggestion) WriteJSON(out io.Writer) error {
	network := map[string][]string{"allowedDomains": sortedRules(s.needs.allowed)}
	if len(s.needs.private) > 0 {
		network["allowPrivate"] = sortedRules(s.needs.private)
	}
	return json.NewEncoder(out).Encode(map[string]map[string][]string{"network": network})
}

// WriteText writes a settings file in which comments mark the hosts that were not reached.
func (s *Suggestion) WriteText(out io.Writer) error {
	who, whose := counted(len(s.runs), "run"), "their"
	if len(s.runs) == 1 {
		who, whose = "run "+printable.Line(s.runs[0].id), "its"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "// What %s asked for. The command chose these names: keep only those you trust.\n", who)
	if s.dropped > 0 {
		fmt.Fprintf(&text, "// The log only counts %d of %s decisions, so hosts may be missing.\n", s.dropped, whose)
	}
	text.WriteString("{\n  \"network\": {\n    \"allowedDomains\": [\n")
	for _, rule := range sortedRules(s.needs.allowed) {
		fmt.Fprintf(&text, "      %q,", rule)
		if !s.needs.allowed[rule] {
			text.WriteString(" // was not allowed")
		}
		text.WriteString("\n")
	}
	text.WriteString("    ],\n")
	if len(s.needs.private) > 0 {
		text.WriteString("    // These led to private addresses. Each opens your own network to whoever controls the name.\n    \"allowPrivate\": [\n")
		for _, rule := range sortedRules(s.needs.private) {
			fmt.Fprintf(&text, "      %q,\n", rule)
		}
		text.WriteString("    ],\n")
	}
	text.WriteString("  },\n}\n")
	_, err := io.WriteString(out, text.String())
	return err
}

// sortedRules is never nil, which JSON would write as null.
func sortedRules(rules map[string]bool) []string {
	sorted := slices.AppendSeq([]string{}, maps.Keys(rules))
	slices.Sort(sorted)
	return sorted
}
