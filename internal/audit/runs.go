package audit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
)

// nearby is how close in time another run has to be to pass for a step of the same job.
const nearby = time.Minute

var errEmpty = errors.New("no run has used the network yet; run the command in a sandbox first")

// A run is what the log tells of one sandbox, or of one client of the shared proxy.
type run struct {
	id, name    string
	first, last time.Time
	recent, old int  // its decisions on either side of the selection's time
	inOldest    bool // it has a line in the file that is next to be deleted
	chosen      bool
}

// selector is what selects the run together with the other steps of its job.
func (r *run) selector() string { return printable.Command([]string{cmp.Or(r.name, r.id)}) }

// A history is the runs of the log, of which some are chosen for a suggestion.
type history struct {
	runs   map[string]*run
	chosen []*run
	// notes say what the choice leaves out.
	notes []string
}

// chooseRuns takes the last run to use the network, unless selection says otherwise.
func chooseRuns(stateDir string, selection Selection) (*history, error) {
	h := &history{runs: map[string]*run{}}
	log := reader{stateDir: stateDir}
	defer log.close()
	var latest *run
	var latestAt time.Time
	err := log.readWithMarkers(func(line entry) error {
		if line.Via == ViaCommand {
			return nil
		}
		r := h.add(line, selection)
		r.inOldest = r.inOldest || log.inOldest
		// A summary is written late, perhaps after another run's lines.
		if line.Since.IsZero() || line.Time.After(latestAt) {
			latest, latestAt = r, line.Time
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	wanted := selection.wanted()
	var wantedOld []*run
	for _, r := range h.inOrder() {
		isWanted := wanted.match(r.id, r.name)
		if r.chosen = isWanted && r.recent > 0 && (r == latest || !selection.isAll()); r.chosen {
			h.chosen = append(h.chosen, r)
		}
		if r.old > 0 && (r.chosen || isWanted && len(selection.Runs) > 0) {
			wantedOld = append(wantedOld, r)
		}
	}
	switch {
	case wanted.unknown() != nil:
		return nil, wanted.unknown()
	case latest == nil:
		return nil, errEmpty
	case len(h.chosen) == 0:
		return nil, fmt.Errorf("no run that was selected has used the network since %s; try a longer --since", localTime(selection.Since))
	case selection.isAll():
		h.noteNeighbours(latest)
	case len(selection.Runs) == 0:
		h.noteMixture()
	}
	h.noteOld(wantedOld)
	h.noteLosses(log.skipped)
	return h, nil
}

func (h *history) add(line entry, selection Selection) *run {
	first := cmp.Or(line.Since, line.Time)
	r := h.runs[line.Run]
	if r == nil {
		r = &run{id: line.Run, first: first, last: line.Time}
		h.runs[line.Run] = r
	}
	r.name = cmp.Or(r.name, line.Name)
	if first.Before(r.first) {
		r.first = first
	}
	if line.Time.After(r.last) {
		r.last = line.Time
	}
	if count := 1 + max(0, line.Dropped); selection.isRecent(line) {
		r.recent += count
	} else {
		r.old += count
	}
	return r
}

func (h *history) inOrder() []*run {
	return slices.SortedFunc(maps.Values(h.runs), func(a, b *run) int {
		return cmp.Or(a.first.Compare(b.first), cmp.Compare(a.id, b.id))
	})
}

func (h *history) notef(format string, args ...any) {
	h.notes = append(h.notes, fmt.Sprintf(format, args...))
}

// noteNeighbours names the runs that the user may have meant as well as the last, or in its place.
func (h *history) noteNeighbours(last *run) {
	others := slices.DeleteFunc(h.inOrder(), func(r *run) bool {
		isStep := r.name != "" && r.name == last.name
		return r == last || !isStep && r.last.Before(last.first.Add(-nearby))
	})
	for _, job := range byJob(others) {
		h.notef("left out %s: only the last run is taken; select with --run %s", describeJob(job), job[0].selector())
	}
}

// noteMixture warns that a time alone also takes a parallel job's hosts.
func (h *history) noteMixture() {
	jobs := byJob(h.chosen)
	if len(jobs) == 1 {
		return
	}
	described := make([]string, len(jobs))
	for i, job := range jobs {
		described[i] = describeJob(job)
	}
	h.notef("took %s; if they are not all one job's, select with --run", strings.Join(described, ", "))
}

func (h *history) noteOld(runs []*run) {
	for _, job := range byJob(runs) {
		old := 0
		for _, r := range job {
			old += r.old
		}
		h.notef("left out %s of %s: older than --since", counted(old, "decision"), describeJob(job))
	}
}

func (h *history) noteLosses(skipped int) {
	if slices.ContainsFunc(h.chosen, func(r *run) bool { return r.inOldest && r.old == 0 }) {
		h.notef("hosts may be missing: the selection reaches the log's oldest file, and any lines before that were rotated away")
	}
	if skipped > 0 {
		h.notef("left out %s that could not be read, of any run", counted(skipped, "line"))
	}
}

// byJob groups the runs that have one name, and keeps their order.
func byJob(runs []*run) (jobs [][]*run) {
	places := map[string]int{}
	for _, r := range runs {
		if place, ok := places[r.name]; ok && r.name != "" {
			jobs[place] = append(jobs[place], r)
		} else {
			places[r.name], jobs = len(jobs), append(jobs, []*run{r})
		}
	}
	return jobs
}

func describeJob(job []*run) string {
	switch {
	case len(job) > 1:
		return fmt.Sprintf("%d runs named %s", len(job), job[0].selector())
	case job[0].name != "":
		return fmt.Sprintf("run %s named %s", job[0].id, job[0].selector())
	default:
		return "run " + job[0].id
	}
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
