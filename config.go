package egressbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

type (
	// A Question asks about a host, a command or an action that no rule decides.
	Question = approvals.Question
	// An Answer is "once", "run", "deny", "save", "save-project" or "save-deny". Package approvals has constants for them.
	Answer = approvals.Answer
	// A Reply is an Answer with a reason, and the name of whoever gave it.
	Reply = approvals.Reply
	// An Event records one decision about a connection or a look-up.
	Event = policy.Event
	// A Process is the program behind a question or a block, by its own account.
	Process = policy.Process
)

// Config describes a sandbox. Its zero value allows no host. The administrator's
// settings always hold, and so do the denials in the project's own.
//
// Each field from Dir to Env is a flag of `egressbox run`, and messages call it by that name.
type Config struct {
	// Dir is the working folder, by default the process's. The git work tree around it, or else the folder itself, is the project.
	Dir string
	// Name is what approvers see.
	Name string
	// Allow and Deny hold rules, such as "example.com" or "*.example.com:443". Deny wins.
	Allow, Deny []string
	// Presets name sets of hosts and caches, such as "npm".
	Presets []string
	// Read and Write grant paths beyond the project. Relative ones start at Dir.
	Read, Write []string
	// GitWrite lets the command commit.
	GitWrite bool
	// Env sets variables (NAME=VALUE), or passes those that would be left out for looking secret (NAME).
	Env []string

	// Settings is the text of a sandbox.json. It outranks the user's file, and the fields above outrank it.
	Settings []byte
	// UserSettings makes the user's sandbox.json and EGRESSBOX_* variables count, lets
	// answers be saved there, and lets the page of `egressbox serve` answer questions.
	UserSettings bool

	// Approve answers what no rule decides, while the connection waits. Calls may
	// overlap, and must return once ctx ends. An empty answer allows nothing, and nor does a panic.
	Approve func(ctx context.Context, question Question) Answer
	// Respond is Approve for a program that gives a reason or a name. The log gets both, and
	// a refused client the reason. If both functions are set, the first answer wins.
	Respond func(ctx context.Context, question Question) Reply
	// OnEvent hears of each decision, in order, and never holds one up. If it falls
	// thousands behind, events are dropped, allowed ones first, and OnNotice is told.
	OnEvent func(Event)
	// OnNotice gets a printable line for each weaker protection, ignored setting, fault
	// and hint. Show them to a person. No call of it overlaps another, or one of OnEvent.
	OnNotice func(string)
}

func (c Config) options(calls *queue.Queue) launch.Options {
	options := launch.Options{
		Dir: c.Dir, Name: c.Name,
		Flags: config.Flags{
			Allow: c.Allow, Deny: c.Deny, Preset: c.Presets, Read: c.Read, Write: c.Write, GitWrite: c.GitWrite, Env: c.Env,
			Settings: slices.Clone(c.Settings), SkipUser: !c.UserSettings,
		},
		Observe: queuing(calls, c.OnEvent),
		Notify: func(level launch.Level, line string) {
			if c.OnNotice != nil && level != launch.Detail {
				calls.Add(queue.Notice, func() { c.OnNotice(printable.Line(line)) })
			}
		},
	}
	if c.OnNotice != nil {
		calls.Dropped = func(count int) {
			c.OnNotice(fmt.Sprintf("%d events were dropped, because OnEvent was too slow", count))
		}
	}
	if c.Approve != nil {
		respond := func(ctx context.Context, question Question) Reply { return Reply{Answer: c.Approve(ctx, question)} }
		options.Approvers = append(options.Approvers, approverFunc{"Approve", respond})
	}
	if c.Respond != nil {
		options.Approvers = append(options.Approvers, approverFunc{"Respond", c.Respond})
	}
	return options
}

func queuing(calls *queue.Queue, onEvent func(Event)) launch.Observer {
	return func(event Event) proxy.Meter {
		if onEvent != nil {
			calls.Add(events.PriorityOf(event), func() { onEvent(event) })
		}
		return nil
	}
}

// An approverFunc is the named field of a Config.
type approverFunc struct {
	field   string
	respond func(context.Context, Question) Reply
}

func (approverFunc) Connected() bool { return true }

func (f approverFunc) Present(ctx context.Context, question Question, settle approvals.Settle) error {
	return f.Ask(ctx, question, settle.Reply)
}

func (f approverFunc) Ask(ctx context.Context, question Question, settle func(Reply) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("no answer from %s, which panicked: %v", f.field, fault)
		}
	}()
	if reply := f.respond(ctx, question); reply.Answer != "" {
		if err := settle(reply.Via("go")); err != nil {
			return fmt.Errorf("the answer %q from %s: %w", reply.Answer, f.field, err)
		}
	}
	return nil
}
