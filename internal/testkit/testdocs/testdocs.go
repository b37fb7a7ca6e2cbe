// Package testdocs keeps the generated tables of the manual equal to the code.
package testdocs

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite-docs", false, "rewrite the manual's generated tables, as make docs does")

// Table fails the test unless the page has these rows, of which the first is the
// header, between the markers for name. Under `make docs` it writes them there.
func Table(t *testing.T, page, name string, rows [][]string) {
	t.Helper()
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	start, end := "<!-- generated:"+name+" -->\n", "<!-- /generated -->\n"
	before, rest, _ := strings.Cut(strings.ReplaceAll(string(content), "\r\n", "\n"), start)
	written, after, found := strings.Cut(rest, end)
	switch table := render(rows); {
	case !found:
		t.Fatalf("%s lacks the markers %q and %q", page, start, end)
	case written == table:
	case !*rewrite:
		t.Errorf("the table of %s in %s is stale; run make docs", name, page)
	default:
		if err := os.WriteFile(page, []byte(before+start+table+end+after), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// render leaves a blank line on each side, without which Markdown takes a marker for a row.
func render(rows [][]string) string {
	var table strings.Builder
	for i, row := range rows {
		table.WriteString("\n|")
		for _, cell := range row {
			table.WriteString(" " + strings.ReplaceAll(cell, "|", `\|`) + " |")
		}
		if i == 0 {
			table.WriteString("\n|" + strings.Repeat("---|", len(row)))
		}
	}
	return table.String() + "\n\n"
}
