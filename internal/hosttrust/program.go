package hosttrust

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/envlist"
)

// A Host finds and starts programs outside every sandbox, so that nothing a sandbox wrote can steer them.
type Host struct {
	// Environ is the host's environment, as from [os.Environ].
	Environ []string
	// Writable reports whether a sandbox could have written an absolute path,
	// as [Record.CouldWrite] does. If it is nil, nothing is trusted.
	Writable func(path string) bool
}

// Errors from [Host.Find].
var (
	ErrNotFound = errors.New("it is not on PATH")
	ErrWritable = errors.New("is where a sandbox can write")
)

// reaches follows the links itself, since a public package's caller may supply a Writable that does not.
func (h Host) reaches(path string) bool {
	if h.Writable == nil || !filepath.IsAbs(path) || h.Writable(path) {
		return true
	}
	way := Resolve(path)
	return way.Path != path && h.Writable(way.Path) ||
		slices.ContainsFunc(way.Links, func(link Link) bool { return h.Writable(filepath.Dir(link.Path)) })
}

func writableError(path string) error {
	return fmt.Errorf("%q %w; move it to a folder that none can write", path, ErrWritable)
}

// Find returns the path of a program, given that or a bare name. On PATH it
// passes over relative folders, and whatever a sandbox could have written.
func (h Host) Find(name string) (string, error) {
	candidates, failure := []string{name}, ErrNotFound
	if filepath.Base(name) == name {
		candidates = nil
		for _, folder := range filepath.SplitList(envlist.Get(h.Environ, "PATH")) {
			if filepath.IsAbs(folder) {
				candidates = append(candidates, from(folder, name))
			}
		}
	} else if !filepath.IsAbs(name) {
		return "", errors.New("its path is relative; give a bare name or an absolute path")
	}
	for _, candidate := range candidates {
		program, err := exec.LookPath(candidate)
		if err == nil {
			if failure = h.checkProgram(program); failure == nil {
				return program, nil
			}
		} else if candidate == name {
			failure = errors.Unwrap(err)
		}
	}
	return "", failure
}

func (h Host) checkProgram(program string) error {
	if h.reaches(program) {
		return writableError(program)
	}
	// pip, for one, writes the path of a project's own Python into the scripts that it installs.
	for _, word := range interpreterOf(program) {
		if filepath.IsAbs(word) && h.reaches(word) {
			return fmt.Errorf("the interpreter of %q: %w", program, writableError(word))
		}
	}
	return nil
}

// withInterpreters adds to tools the words of their #! lines, where env looks a name up on PATH.
func (h Host) withInterpreters(tools []string) []string {
	for _, tool := range tools {
		if program, err := h.Find(tool); err == nil {
			tools = append(slices.Clip(tools), interpreterOf(program)...)
		}
	}
	return tools
}

// interpreterOf returns the words of a script's #! line.
func interpreterOf(program string) []string {
	const readByLinux = 256
	file, err := os.Open(program)
	if err != nil {
		return nil // then no interpreter could read it either
	}
	defer file.Close()
	line, _ := bufio.NewReaderSize(file, readByLinux).ReadSlice('\n')
	if words, isScript := strings.CutPrefix(string(line), "#!"); isScript {
		return strings.Fields(words)
	}
	return nil
}

// Check is [Host.Find] for a whole command. It also refuses an argument that names a writable path, such as a script.
func (h Host) Check(words []string) (program string, err error) {
	for _, word := range words[1:] {
		if h.leadsToWritable("", word, separator) {
			return "", writableError(word)
		}
	}
	return h.Find(words[0])
}
