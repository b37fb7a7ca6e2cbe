package cli

import (
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// An audience is all who hear of one sandbox, or of one exec: standard error, the report and the events.
type audience struct {
	notices *notices
	tally   *report.Tally // nil without a report
	feed    interface {
		Decision(policy.Event)
		Notice(string)
	}
}

func (a *audience) observe(event policy.Event) proxy.Meter {
	a.notices.observe(event)
	if a.feed.Decision(event); a.tally == nil {
		return nil
	}
	return a.tally.Observe(event)
}

func (a *audience) tell(level launch.Level, line string) {
	if a.notices.tell(level, line); level == launch.Detail {
		return
	}
	if a.feed.Notice(line); a.tally != nil {
		a.tally.Notice(line)
	}
}

// newAudience is for the process that holds the files.
func newAudience(files *report.Files, options Reporting, print func(string)) (audience, *report.Feed) {
	a := audience{notices: newNotices(print, options)}
	feed := files.Feed(func(line string) { a.notices.tell(launch.Warning, line) })
	if a.feed = feed; files.WantsReport() {
		a.tally = &report.Tally{}
	}
	return a, feed
}
