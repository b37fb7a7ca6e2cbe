package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// summaries stand for the events that have no line. Each is the last event of
// its kind, with a count of the others: so every line of the log is an event.
type summaries map[kind]entry

type kind struct {
	run                 string
	decision            policy.Decision
	reason              policy.Reason
	isLookUp, isCommand bool
}

// add takes an event, or another summary.
func (s summaries) add(line entry) {
	key := kind{line.Run, line.Decision, line.Reason, line.Via == policy.ViaDNS, line.Via == ViaCommand}
	line.Since = cmp.Or(line.Since, line.Time)
	if other, ok := s[key]; ok {
		if other.Time.After(line.Time) {
			line, other = other, line
		}
		line.Dropped += other.Dropped + 1
		if other.Since.Before(line.Since) {
			line.Since = other.Since
		}
	}
	s[key] = line
}

// take empties s, and returns it oldest first.
func (s summaries) take() []entry {
	defer clear(s)
	return slices.SortedFunc(maps.Values(s), func(a, b entry) int { return a.Time.Compare(b.Time) })
}

// A marker is a summary that a run could not write before it ended. It is the name
// of an empty file, which a full disk still has room for. The target would not fit.
const markerPrefix = "audit.lost,"

// lostDetail marks a summary that comes from a marker.
const lostDetail = "the log could not be written"

func leaveMarker(stateDir string, line entry) error {
	name := fmt.Sprintf("%s%d,%d,%d,%s,%s,%s,%s", markerPrefix, line.Since.UnixNano(), line.Time.UnixNano(), line.Dropped,
		line.Via, line.Decision, line.Reason, url.QueryEscape(line.Run))
	path := filepath.Join(stateDir, name)
	// The count matters more than a sandbox's name that is too long for a file's.
	if line.Name != "" && os.WriteFile(path+","+url.QueryEscape(line.Name), nil, 0o600) == nil {
		return nil
	}
	return os.WriteFile(path, nil, 0o600)
}

// readMarkers maps each marker's path to its summary.
func readMarkers(stateDir string) map[string]entry {
	markers := map[string]entry{}
	files, _ := os.ReadDir(stateDir) // The log itself meets the same failure.
	for _, file := range files {
		if line, ok := parseMarker(file.Name()); ok {
			markers[filepath.Join(stateDir, file.Name())] = line
		}
	}
	return markers
}

func parseMarker(name string) (entry, bool) {
	name, isMarker := strings.CutPrefix(name, markerPrefix)
	fields := strings.Split(name, ",")
	if len(fields) == 7 {
		fields = append(fields, "") // The sandbox's name is optional.
	}
	if !isMarker || len(fields) != 8 {
		return entry{}, false
	}
	since, sinceErr := strconv.ParseInt(fields[0], 10, 64)
	last, lastErr := strconv.ParseInt(fields[1], 10, 64)
	dropped, droppedErr := strconv.Atoi(fields[2])
	run, runErr := url.QueryUnescape(fields[6])
	sandbox, sandboxErr := url.QueryUnescape(fields[7])
	event := policy.Event{
		Time: time.Unix(0, last).UTC(), Run: run, Name: sandbox, Via: policy.Via(fields[3]), Detail: lostDetail,
		Verdict: policy.Verdict{Decision: policy.Decision(fields[4]), Reason: policy.Reason(fields[5])},
	}
	return entry{Version: formatVersion, Event: event, Dropped: dropped, Since: time.Unix(0, since).UTC()},
		errors.Join(sinceErr, lastErr, droppedErr, runErr, sandboxErr) == nil && dropped >= 0
}
