package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// These keep a summary within the 1 MiB that GitHub takes for a step's.
const maxShownRows, maxShownText = 200, 2048

// Markdown returns the report as a summary for a CI job's page.
func (r Report) Markdown() string {
	var page strings.Builder
	fmt.Fprintf(&page, "### egressbox %s: status %d, %d blocked, %d allowed\n", code(cmp.Or(r.Name, r.Run, "run")), r.Status, len(r.Blocked), len(r.Allowed))
	if r.Error != "" {
		fmt.Fprintf(&page, "\n**Error:** %s\n", code(r.Error))
	}
	if r.Incomplete {
		page.WriteString("\n**This report is incomplete.** See `egressbox log`.\n")
	}
	table(&page, "| Blocked | Reason | Count | Program |\n|---|---|--:|---|", r.Blocked, func(row Blocked) string {
		reason := string(row.Reason)
		if row.Explanation != "" {
			reason += ": " + strings.ReplaceAll(row.Explanation, "|", `\x7c`) // A bar ends a cell even in a code span.
		}
		return fmt.Sprintf("| %s | %s | %d | %s |", target(row.Host, row.Port), code(reason), row.Count, programNames(row))
	})
	table(&page, "| Unlisted: allowed only by the open network | Count |\n|---|--:|", r.Unlisted, func(row Unlisted) string {
		return fmt.Sprintf("| %s | %d |", target(row.Host, row.Port), row.Count)
	})
	table(&page, "| Allowed | Count | Bytes sent | Bytes received |\n|---|--:|--:|--:|", r.Allowed, func(row Allowed) string {
		return fmt.Sprintf("| %s | %d | %d | %d |", target(row.Host, row.Port), row.Count, row.Sent, row.Received)
	})
	if len(r.Notices) > 0 {
		page.WriteString("\nNotices:\n\n")
	}
	for _, notice := range r.Notices {
		page.WriteString("- " + code(notice) + "\n")
	}
	return page.String() + "\n" // so that another can be appended
}

func table[Row any](page *strings.Builder, head string, rows []Row, line func(Row) string) {
	if len(rows) == 0 {
		return
	}
	page.WriteString("\n" + head + "\n")
	for _, row := range rows[:min(len(rows), maxShownRows)] {
		page.WriteString(line(row) + "\n")
	}
	if len(rows) > maxShownRows {
		fmt.Fprintf(page, "\n%d more are left out.\n", len(rows)-maxShownRows)
	}
}

// programNames leaves out the arguments, which can hold secrets: a job's page may be public.
func programNames(row Blocked) string {
	var names []string
	for _, program := range row.Programs {
		names = append(names, code(strings.ReplaceAll(program.Name, "|", `\x7c`)))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// target needs no care for a table's bar, which no valid host holds.
func target(host policy.Host, port uint16) string {
	if !host.IsValid() {
		return "an invalid host"
	}
	return code(policy.Target{Host: host, Port: port}.String())
}

// code puts text in a code span, the one place where no renderer makes a link, a mention or markup of it.
func code(text string) string {
	text = strings.ReplaceAll(printable.Line(text), "`", `\x60`)
	if len(text) > maxShownText {
		text = strings.ToValidUTF8(text[:maxShownText], "") + "…"
	}
	return "`" + cmp.Or(text, " ") + "`"
}
