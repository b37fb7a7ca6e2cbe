package api

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// PrintQuestions writes questions for a terminal, or as the API's JSON.
func PrintQuestions(out io.Writer, questions []approvals.Question, asJSON bool) error {
	if asJSON {
		return printJSON(out, questionList{append([]approvals.Question{}, questions...)})
	}
	var text strings.Builder
	if len(questions) == 0 {
		text.WriteString("No question is open. For the next 30 seconds, new ones will wait for an answer.\n")
	}
	for i, question := range questions {
		if i > 0 {
			text.WriteString("\n")
		}
		describeQuestion(&text, question)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func describeQuestion(text *strings.Builder, question approvals.Question) {
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(text, "  %-11s%s\n", name, printable.Line(value))
		}
	}
	id := printable.Line(question.ID)
	fmt.Fprintf(text, "%s  (%s left)\n", id, max(0, time.Until(question.ExpiresAt)).Round(time.Second))
	answers := "once|deny"
	if question.Kind == approvals.KindNetwork {
		field("connect to", policy.Target{Host: question.Host, Port: question.Port}.String())
		field("rule", question.Rule)
		answers = "once|run|save|save-project|deny|save-deny"
	}
	field("command", question.Command)
	field("action", question.Action)
	field("repository", question.Repository)
	field("refs", printable.Command(question.Refs))
	if len(question.Dangers) > 0 {
		field("DANGER", question.Detail)
	} else {
		field("why", question.Detail)
	}
	if program := question.Program; program != nil {
		field("program", program.String())
		field("in", program.Dir)
		field("", "(by its own account, which can be false)")
	}
	field("sandbox", strings.TrimSpace(question.Sandbox.ID+" "+question.Sandbox.Name))
	field("running", printable.Command(question.Sandbox.Command))
	field("project", question.Sandbox.Project)
	field("answer", "egressbox approvals answer "+id+" "+answers)
}

// PrintAnswers writes answers for a terminal, or as the API's JSON.
func PrintAnswers(out io.Writer, answers []approvals.Remembered, asJSON bool) error {
	if asJSON {
		return printJSON(out, answerList{answers})
	}
	if len(answers) == 0 {
		_, err := fmt.Fprintln(out, "No running sandbox holds an answer.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tANSWER\tRULE\tSANDBOX\tBY\tREASON")
	for _, kept := range answers {
		cells := []string{kept.ID, string(kept.Answer), kept.Rule, strings.TrimSpace(kept.Run + " " + kept.Name), kept.Approver, kept.Reason}
		for i := range cells {
			cells[i] = printable.Line(cells[i])
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func printJSON[T any](out io.Writer, value T) error {
	return json.NewEncoder(printable.JSON(out)).Encode(value)
}
