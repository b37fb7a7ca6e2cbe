package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/internal/testkit/testdocs"
)

func TestGeneratedTableOfCommands(t *testing.T) {
	ofRun, _ := runCommand().flags()
	rows := [][]string{{"Command", "Does", "Other flags"}}
	for _, c := range allCommands() {
		var own []string
		c.eachFlag(func(flag *pflag.Flag, _, _ string) {
			if ofRun.Lookup(flag.Name) == nil {
				own = append(own, "`--"+flag.Name+"`")
			}
		})
		name := strings.TrimSpace(c.name + " " + strings.Join(c.verbs, "|"))
		rows = append(rows, []string{"`" + name + "`", c.summary, strings.Join(own, ", ")})
	}
	testdocs.Table(t, root+"/docs/cli.md", "commands", rows)
}

func TestGeneratedTableOfFlags(t *testing.T) {
	rows := [][]string{{"Flag", "Meaning"}}
	runCommand().eachFlag(func(flag *pflag.Flag, value, usage string) {
		names := "`" + strings.TrimSpace("--"+flag.Name+" "+value) + "`"
		if flag.Shorthand != "" {
			names = "`-" + flag.Shorthand + "`, " + names
		}
		if _, repeats := flag.Value.(pflag.SliceValue); repeats {
			names += "+"
		}
		rows = append(rows, []string{names, strings.ReplaceAll(usage, "<", `\<`)})
	})
	testdocs.Table(t, root+"/docs/cli.md", "flags", rows)
}
