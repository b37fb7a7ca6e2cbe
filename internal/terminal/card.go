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
	// maxContextRunes bounds the line that says who is asking. What is asked about is never cut.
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
	}
}

// A card is a question laid out for a terminal. It breaks its own lines and
// starts each with a bar, so that hostile text cannot pass for a row of ours.
type card struct {
	columns int
	colour  bool
	accent  style
	rows    []string
}

func newCard(question approvals.Question, columns, lines int, colour bool) *card {
	c := &card{columns: cmp.Or(columns, 80), colour: colour, accent: yellow}
	if len(question.Dangers) > 0 {
		c.accent = red
	}
	c.add(c.paint(c.accent, "egressbox") + "  " + c.paint(bold, title(question)))
	c.add("")
	c.field("Sandbox", plain, asker(question))
	if question.Kind == approvals.KindNetwork {
		c.field("Host", bold, policy.Target{Host: question.Host, Port: question.Port}.String())
		c.field("Rule", plain, question.Rule)
	}
	c.field("Command", bold, strings.Split(question.Command, "\n")...)
	c.field("Action", bold, question.Action)
	c.field("Repo", plain, question.Repository)
	c.field("Refs", plain, question.Refs...)
	// These follow the command, so that a long one cannot push them off the screen.
	c.field("Why", plain, question.Detail)
	c.field("DANGER", red, strings.Join(question.Dangers, ", "))
	choices := choicesFor(question)
	if len(c.rows)+len(choices)+3 > cmp.Or(lines, 24) {
		c.field("Note", yellow, "This is taller than the window: scroll up and read all of it.")
	}
	c.add("")
	for _, choice := range choices {
		c.add("  " + c.paint(cyan, string(choice.key)) + "  " + choice.offer)
	}
	c.add("")
	return c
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

func asker(question approvals.Question) string {
	text := question.Sandbox.Name
	if command := printable.Command(question.Sandbox.Command); question.Kind != approvals.KindCommand && command != "" {
		text = strings.TrimPrefix(text+": "+command, ": ")
	}
	if utf8.RuneCountInString(text) > maxContextRunes {
		return fmt.Sprintf("%.*s…", maxContextRunes, text)
	}
	return text
}

func (c *card) paint(look style, text string) string {
	if !c.colour || look == plain {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
}

func (c *card) bar() string { return c.paint(c.accent, "┃") + " " }

func (c *card) add(row string) { c.rows = append(c.rows, c.bar()+row) }

// field adds hostile text under a label, unless there is none.
func (c *card) field(label string, look style, lines ...string) {
	if len(lines) == 1 && lines[0] == "" {
		return
	}
	labelLook := faint
	if look == red {
		labelLook = red
	}
	for _, line := range lines {
		for i, part := range wrap(printable.Line(line), max(c.columns-labelWidth-3, 8)) {
			if i > 0 {
				label = "      ↪" // a line break here would be a different command
			}
			c.add(c.paint(labelLook, fmt.Sprintf("%-*s", labelWidth, label)) + c.paint(look, part))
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

func (c *card) String() string { return strings.Join(c.rows, "\r\n") + "\r\n" }

// status returns the card's last row, which is drawn over the one before.
func (c *card) status(look style, text string) string {
	return "\r\x1b[K" + c.bar() + c.paint(look, wrap(text, max(c.columns-3, 8))[0])
}

func (c *card) prompt(ready bool, left time.Duration) string {
	if !ready {
		return c.status(faint, "One moment…")
	}
	return c.status(plain, fmt.Sprintf("Press a key (denied in %v) ", max(left, 0).Round(time.Second)))
}
