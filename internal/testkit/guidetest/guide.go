// Package guidetest reads the commands of a page of the manual, so that tests run what a reader would type.
package guidetest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Guide is the guide's path from a package in test/.
const Guide = "../../docs/guide.md"

// A Step is one line of a sh block, one prompt of a console block, or the whole of any other block.
type Step struct {
	// Text is the command, or the block.
	Text string
	// Output is what a console block shows below the command.
	Output string
}

// A Page hands out its steps, each once.
type Page struct {
	t    *testing.T
	path string
	left []Step
}

var blockPattern = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")

// Read parses a page, with home in the place of its /home/dev.
func Read(t *testing.T, path, home string) *Page {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	page := &Page{t: t, path: path}
	for _, block := range blockPattern.FindAllStringSubmatch(strings.ReplaceAll(string(content), "/home/dev", home), -1) {
		page.left = append(page.left, stepsOf(block[1], block[2])...)
	}
	return page
}

func stepsOf(language, block string) (steps []Step) {
	if language != "sh" && language != "console" {
		return []Step{{Text: block}}
	}
	for line := range strings.Lines(block) {
		if command, isPrompt := strings.CutPrefix(line, "$ "); isPrompt || language == "sh" || steps == nil {
			steps = append(steps, Step{Text: strings.TrimSpace(command)})
		} else {
			steps[len(steps)-1].Output += line
		}
	}
	return steps
}

// Take returns the first step that starts with prefix and has not been taken.
func (p *Page) Take(prefix string) Step {
	p.t.Helper()
	for i, step := range p.left {
		if strings.HasPrefix(step.Text, prefix) {
			p.left = append(p.left[:i], p.left[i+1:]...)
			return step
		}
	}
	p.t.Fatalf("%s has no step that starts with %q", p.path, prefix)
	return Step{}
}

// WantAllTaken fails the test for each step that it has passed over.
func (p *Page) WantAllTaken() {
	p.t.Helper()
	for _, step := range p.left {
		p.t.Errorf("no test runs this step of %s: %s", p.path, step.Text)
	}
}
