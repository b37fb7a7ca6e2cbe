package policy

import (
	"strings"

	"github.com/egressbox/egressbox/internal/printable"
)

// A Process is the program behind a question or a block, as it described itself at that
// moment. It can lie about all of it, so show it as hostile text, and decide nothing by it.
// Arguments can hold secrets. What was too long is cut, and "…" marks the place.
type Process struct {
	// PID is its number inside the sandbox, or as attach sees it.
	PID int `json:"pid"`
	// Name is that of its executable file, in printable characters.
	Name    string   `json:"name"`
	Command []string `json:"command"`
	// Dir is its working directory.
	Dir string `json:"dir,omitempty"`
	// Parents are command lines, the nearest first.
	Parents [][]string `json:"parents"`
}

// String returns one printable line, such as "node install.js, from npm install".
func (p Process) String() string {
	var lines []string
	for _, words := range append([][]string{p.Command}, p.Parents...) {
		if len(words) == 1 { // Perhaps a title, as npm gives itself.
			lines = append(lines, printable.Line(words[0]))
		} else {
			lines = append(lines, printable.Command(words))
		}
	}
	return strings.Join(lines, ", from ")
}
