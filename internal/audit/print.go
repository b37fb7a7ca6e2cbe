package audit

import (
	"bufio"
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
	Follow  bool // wait for more until the context ends
	Blocked bool // only blocks
	JSON    bool
}

// Print writes the log to out, oldest first. A log that does not exist is empty.
// It returns the number of lines that it could not read.
func Print(ctx context.Context, out io.Writer, stateDir string, view View) (skipped int, err error) {
	log := reader{stateDir: stateDir}
	defer log.close()
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(buffered)
	show := func(line entry) error {
		switch {
		case view.Blocked && line.Decision != policy.Blocked:
			return nil
		case view.JSON:
			return encoder.Encode(line)
		}
		_, err := fmt.Fprintln(buffered, line.text())
		return err
	}
	for {
		if err := log.read(show); err != nil {
			return log.skipped, err
		}
		if !view.Follow { // A follower sees them when they reach the log.
			noted := summaries{}
			for _, summary := range readNotes(stateDir) {
				noted.add(summary)
			}
			for _, summary := range noted.take() {
				if err := show(summary); err != nil {
					return log.skipped, err
				}
			}
		}
		if err := buffered.Flush(); err != nil || !view.Follow {
			return log.skipped, err
		}
		select {
		case <-ctx.Done():
			return log.skipped, nil
		case <-time.After(followInterval):
		}
	}
}

func (e entry) text() string {
	target := e.Target().String()
	if !e.Host.IsValid() {
		target = "-"
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%s  %s  %-8s  %-11s  %s  %s", e.Time.Local().Format(time.DateTime), e.Run, e.Decision, e.Via, target, e.Reason)
	if e.Rule != "" {
		fmt.Fprintf(&line, "  rule %s", e.Rule)
	}
	if e.Detail != "" {
		fmt.Fprintf(&line, "  (%s)", e.Detail)
	}
	switch {
	case e.Dropped > 0 && !e.Since.IsZero():
		fmt.Fprintf(&line, "  [and %d more for the same reason, to any host, since %s]", e.Dropped, e.Since.Local().Format(time.DateTime))
	case e.Dropped > 0:
		fmt.Fprintf(&line, "  [%d earlier events were over the log's rate limit]", e.Dropped)
	}
	return printable.Line(line.String())
}
