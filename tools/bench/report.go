package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
)

// describe puts an error, which may hold a tool's output, on one short line.
func describe(err error) string {
	if errors.Is(err, errAbsent) {
		return "absent"
	}
	return fmt.Sprintf("failed: %.400s", printable.Line(strings.Join(strings.Fields(err.Error()), " ")))
}

func (b *bench) report() string {
	var out strings.Builder
	cpu, _ := field("/proc/cpuinfo", "model name") // not every architecture has one
	memory, _ := field("/proc/meminfo", "MemTotal")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	load, _, _ := strings.Cut(string(b.load), " ")
	fmt.Fprintf(&out, "%d cores of %s, %s of memory, Linux %s; load average %s at the start.\n",
		runtime.NumCPU(), cmp.Or(cpu, runtime.GOARCH), memory, strings.TrimSpace(string(kernel)), load)
	fmt.Fprintf(&out, "Medians ± half the range; rounds: %d, of %v each. A figure without ± was measured once.\n", b.rounds, b.duration)
	if b.quick {
		out.WriteString("A quick run: every count is a tenth, so no verdict holds for the real targets.\n")
	}
	out.WriteString("\n")
	for _, c := range b.contestants {
		fmt.Fprintf(&out, "- %s: %s\n", c.name, b.standing[c.name])
	}
	for _, heading := range []table{startTable, trafficTable, stayingTable, growthTable} {
		b.writeFigures(&out, heading)
	}
	var lines [][]string
	for _, t := range allTargets() {
		if _, wasChosen := b.results[t.of]; wasChosen {
			measured, verdict := t.judge(b.results)
			lines = append(lines, []string{t.of.contestant, t.of.figure, t.String(), measured, verdict})
		}
	}
	writeTable(&out, "Targets", []string{"Contestant", "Row", "Target", "Measured", "Verdict"}, lines)
	return out.String()
}

func (b *bench) writeFigures(out *strings.Builder, heading table) {
	rows := slices.DeleteFunc(slices.Clone(b.rows), func(r row) bool { return r.table != heading })
	columns := slices.DeleteFunc(slices.Clone(b.contestants), func(c contestant) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return r.suits(c) })
	})
	if len(columns) == 0 {
		return
	}
	head := []string{"Work"}
	for _, c := range columns {
		head = append(head, c.name)
	}
	var lines [][]string
	var failures string
	for _, r := range rows {
		for i, f := range r.figures {
			line := []string{f.label}
			for _, c := range columns {
				text := "–"
				if cell, ok := b.results[key{f.id, c.name}]; ok {
					if text = cell.String(); cell.err != nil && !c.isOut && i == 0 {
						failures += fmt.Sprintf("\n%s, %s: %s\n", c.name, r.name, describe(cell.err))
					}
				}
				line = append(line, text)
			}
			lines = append(lines, line)
		}
	}
	writeTable(out, string(heading), head, lines)
	out.WriteString(failures)
}

func writeTable(out *strings.Builder, heading string, head []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(out, "\n## %s\n\n| %s |\n|%s\n", heading, strings.Join(head, " | "), strings.Repeat("---|", len(head)))
	for _, line := range lines {
		fmt.Fprintf(out, "| %s |\n", strings.Join(line, " | "))
	}
}
