//go:build unix

package terminal

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// A style is the parameters of an SGR sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "1;32"
	yellow style = "1;33"
	cyan   style = "1;36"
)

const (
	labelWidth = 9
	// maxContextRunes bounds each line that says who is asking. What is asked about is never cut.
	maxContextRunes = 120
)

type choice struct {
	key     byte
	answer  approvals.Answer
	offer   string
	outcome string
}

func choicesFor(question approvals.Question) []choice {
	if question.Kind != approvals.KindNetwork {
		return []choice{{'y', approvals.Once, "allow once", "allowed"}, {'n', approvals.Deny, "deny", "denied"}}
	}
	return []choice{
		{'y', approvals.Once, "allow once", "allowed once"},
		{'r', approvals.Run, "allow for this run", "allowed for this run"},
		{'p', approvals.SaveProject, "save the rule for this project", "allowed, and saved for this project"},
		{'s', approvals.Save, "save the rule for all projects", "allowed, and saved for all projects"},
		{'n', approvals.Deny, "deny for this run", "denied for this run"},
		{'x', approvals.SaveDeny, "deny in all projects, from now on", "denied, and saved for all projects"},
	}
}

// A dialog is a question laid out for a terminal. It breaks its own lines and
// starts each with a bar, so that hostile text cannot pass for a row of ours.
type dialog struct {
	columns int
	colour  bool
	accent  style
	rows    []string
}

func newDialog(question approvals.Question, columns, lines int, colour bool) *dialog {
	d := &dialog{columns: cmp.Or(columns, 80), colour: colour, accent: yellow}
	if len(question.Dangers) > 0 {
		d.accent = red
	}
	d.add(d.paint(d.accent, "egressbox") + "  " + d.paint(bold, title(question)))
	d.add("")
	d.field("Sandbox", plain, describeSandbox(question))
	if question.Program != nil {
		d.program(*question.Program)
	}
	if question.Kind == approvals.KindNetwork {
		d.field("Host", bold, policy.Target{Host: question.Host, Port: question.Port}.String())
		d.field("Rule", plain, question.Rule)
	}
	d.field("Command", bold, strings.Split(question.Command, "\n")...)
	d.field("Action", bold, question.Action)
	d.field("Repo", plain, question.Repository)
	d.field("Refs", plain, question.Refs...)
	// These follow the command, so that a long one cannot push them off the screen.
	if len(question.Dangers) > 0 {
		d.field("DANGER", red, question.Detail)
	} else {
		d.field("Why", plain, question.Detail)
	}
	choices := choicesFor(question)
	if len(d.rows)+len(choices)+3 > cmp.Or(lines, 24) {
		d.field("Note", yellow, "This is taller than the window: scroll up and read all of it.")
	}
	d.add("")
	for _, choice := range choices {
		d.add("  " + d.paint(cyan, string(choice.key)) + "  " + choice.offer)
	}
	d.add("")
	return d
}

func title(question approvals.Question) string {
	switch {
	case question.Kind == approvals.KindNetwork:
		return "Allow this connection?"
	case question.Kind == approvals.KindAction:
		return "Allow this action?"
	case len(question.Dangers) > 0:
		return "Run this dangerous command?"
	default:
		return "Run this command?"
	}
}

func describeSandbox(question approvals.Question) string {
	text := question.Sandbox.Name
	if command := printable.Command(question.Sandbox.Command); question.Kind != approvals.KindCommand && command != "" {
		text = strings.TrimPrefix(text+": "+command, ": ")
	}
	return shorten(text)
}

func shorten(text string) string {
	if utf8.RuneCountInString(text) > maxContextRunes {
		return fmt.Sprintf("%.*s…", maxContextRunes, text)
	}
	return text
}

// program stands above what is asked about, and cannot push that off the screen.
func (d *dialog) program(process policy.Process) {
	var parent policy.Process
	if len(process.Parents) > 0 {
		parent.Command, parent.Parents = process.Parents[0], process.Parents[1:]
	}
	d.field("Program", plain, shorten(policy.Process{Command: process.Command}.String()))
	d.field("From", plain, shorten(parent.String()))
	dir := []rune(printable.Line(process.Dir))
	if len(dir) > maxContextRunes { // Its end names a package.
		dir = append([]rune("…"), dir[len(dir)-maxContextRunes:]...)
	}
	d.field("In", plain, string(dir))
	d.field("", faint, "(by its own account, which can be false)")
}

func (d *dialog) paint(textStyle style, text string) string {
	if !d.colour || textStyle == plain {
		return text
	}
	return "\x1b[" + string(textStyle) + "m" + text + "\x1b[0m"
}

func (d *dialog) bar() string { return d.paint(d.accent, "┃") + " " }

func (d *dialog) add(row string) { d.rows = append(d.rows, d.bar()+row) }

// field adds hostile text under a label, unless there is none.
func (d *dialog) field(label string, textStyle style, lines ...string) {
	if len(lines) == 1 && lines[0] == "" {
		return
	}
	labelStyle := faint
	if textStyle == red {
		labelStyle = red
	}
	for _, line := range lines {
		for i, part := range wrap(printable.Line(line), max(d.columns-labelWidth-3, 8)) {
			if i > 0 {
				label = "      ↪" // a line break here would be a different command
			}
			d.add(d.paint(labelStyle, fmt.Sprintf("%-*s", labelWidth, label)) + d.paint(textStyle, part))
			label = ""
		}
	}
}

// wrap cuts text into rows of at most width cells. It takes all beyond the
// alphabetic scripts to be two cells wide, so a row may be short but never long.
func wrap(text string, width int) []string {
	var rows []string
	start, cells := 0, 0
	for i, char := range text {
		size := 1
		if char >= 0x1100 {
			size = 2
		}
		if cells+size > width {
			rows, start, cells = append(rows, text[start:i]), i, 0
		}
		cells += size
	}
	return append(rows, text[start:])
}

func (d *dialog) String() string { return strings.Join(d.rows, "\r\n") + "\r\n" }

// status returns the dialog's last row, which is drawn over the one before.
func (d *dialog) status(textStyle style, text string) string {
	return "\r\x1b[K" + d.bar() + d.paint(textStyle, wrap(text, max(d.columns-3, 8))[0])
}

func (d *dialog) prompt(ready bool, left time.Duration) string {
	if !ready {
		return d.status(faint, "One moment…")
	}
	return d.status(plain, fmt.Sprintf("Press a key (denied in %v) ", max(left, 0).Round(time.Second)))
}
