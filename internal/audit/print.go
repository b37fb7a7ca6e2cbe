package audit

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

const followInterval = 100 * time.Millisecond

// A View says what [Print] shows.
type View struct {
	Selection
	Follow  bool // wait for more until the context ends
	Blocked bool // only blocks
	JSON    bool
}

// Print writes the log to out, oldest first. A log that does not exist is empty.
// A run that it lacks is an error, but a follower is only notified, since the run may be yet to start.
func Print(ctx context.Context, out io.Writer, stateDir string, view View, notify func(string)) error {
	log := reader{stateDir: stateDir}
	defer log.close()
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(printable.JSON(buffered))
	wanted := view.wanted()
	show := func(line entry) error {
		switch {
		case !wanted.match(line.Run, line.Name), !view.isRecent(line), view.Blocked && line.Decision != policy.Blocked:
			return nil
		case view.JSON:
			return encoder.Encode(line)
		}
		_, err := fmt.Fprintln(buffered, line.text())
		return err
	}
	showNew := func(read func(func(entry) error) error) error {
		err := cmp.Or(read(show), buffered.Flush())
		if log.skipped > 0 {
			notify(fmt.Sprintf("lines that could not be read: %d", log.skipped))
			log.skipped = 0
		}
		return err
	}
	if !view.Follow {
		return cmp.Or(showNew(log.readWithMarkers), wanted.unknown())
	}
	// A follower sees the markers when they reach the log.
	err := showNew(log.read)
	if unknown := wanted.unknown(); err == nil && unknown != nil {
		notify("waiting: " + unknown.Error())
	}
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
			err = showNew(log.read)
		}
	}
	return err
}

func localTime(at time.Time) string { return at.Local().Format(time.DateTime) }

func (e entry) text() string {
	target := e.Target().String()
	if !e.Host.IsValid() {
		target = "-"
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%s  %s  %-8s  %-11s  %s  %s", localTime(e.Time), e.Run, e.Decision, e.Via, target, e.Reason)
	if e.Rule != "" {
		fmt.Fprintf(&line, "  rule %s", e.Rule)
	}
	if e.Approver != "" {
		fmt.Fprintf(&line, "  by %s", printable.Command([]string{e.Approver}))
	}
	if e.Explanation != "" {
		fmt.Fprintf(&line, "  %q", e.Explanation)
	}
	if e.Detail != "" {
		fmt.Fprintf(&line, "  (%s)", e.Detail)
	}
	if e.Program != "" {
		fmt.Fprintf(&line, "  program %s", printable.Command([]string{e.Program}))
	}
	switch {
	case e.Dropped > 0 && !e.Since.IsZero():
		fmt.Fprintf(&line, "  [and %d more for the same reason, to any host, since %s]", e.Dropped, localTime(e.Since))
	case e.Dropped > 0:
		fmt.Fprintf(&line, "  [%d earlier events were over the log's rate limit]", e.Dropped)
	}
	if e.Name != "" { // Last, so that the other columns are the same with and without it.
		fmt.Fprintf(&line, "  name %s", printable.Command([]string{e.Name}))
	}
	return printable.Line(line.String())
}
