package overlay

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/printable"
)

// maxTextBytes is the size above which a file is not compared line by line.
const maxTextBytes = 4 << 20

// DiffOptions adjust [Store.Diff].
type DiffOptions struct {
	// Terminal escapes control characters, sums binary and huge files up in a line, and shows
	// blocked changes too. Without it the output is an exact patch of what apply could write.
	Terminal bool
	// Protected is as in [ApplyOptions].
	Protected protect.Set
}

// Diff writes a run's changes in git's format, against the project as it is now.
// What that format cannot say comes first, as comments. It returns the blocked changes.
func (s Store) Diff(id string, out io.Writer, options DiffOptions) (blocked []Change, err error) {
	h, changes, err := s.open(id, reading)
	if err != nil {
		return nil, err
	}
	defer h.release()
	d := differ{out: bufio.NewWriter(out), terminal: options.Terminal}
	if d.trees, err = h.openTrees(); err != nil {
		return nil, err
	}
	defer d.close()
	steps, err := h.check(d.project, changes, options.Protected)
	if err != nil {
		return nil, err
	}
	free, blocked := splitBlocked(steps)
	if len(blocked) > 0 {
		d.printf("# The run's own files are in %s\n", printable.Line(h.path(filesFolder)))
	}
	for _, s := range steps {
		if s.blocked != "" || s.beyondGit() {
			d.printf("# %s\n", s.change())
		}
	}
	if !d.terminal {
		steps = free
	}
	from, gone := renames(steps, false)
	for i, s := range steps {
		if source, renamed := from[i]; renamed {
			d.rename(steps[source], s)
		} else if !gone[i] {
			if err := d.step(s); err != nil {
				return nil, printableError{err}
			}
		}
	}
	return blocked, d.out.Flush()
}

// beyondGit reports a change to a folder, a special file, or a mode other than 644 and 755.
func (s step) beyondGit() bool {
	usual := func(side state) bool { return side.Kind != File || side.Mode == 0o644 || side.Mode == 0o755 }
	return s.now.Kind == Folder || s.After.Kind == Folder || s.now.Kind == Special ||
		s.After.Kind == File && s.now.Mode != s.After.Mode && (!usual(s.now) || !usual(s.After))
}

type differ struct {
	out      *bufio.Writer // which keeps its first error for Flush
	terminal bool
	trees
}

func (d differ) printf(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }

// A side is one version of a path, as git sees it.
type side struct {
	state
	tree *tree
	name string
}

// gitMode is "" for what git does not track.
func (s state) gitMode() string {
	switch {
	case s.Kind == Symlink:
		return "120000"
	case s.Kind != File:
		return ""
	case s.Mode&0o100 != 0:
		return "100755"
	default:
		return "100644"
	}
}

func (s side) writeTo(out io.Writer) (err error) {
	switch s.Kind {
	case Symlink:
		_, err = io.WriteString(out, string(s.Content))
	case File:
		_, err = s.tree.copyTo(out, s.name, s.Size)
	}
	return err
}

// text returns false for a binary or huge file.
func (s side) text() (string, bool, error) {
	if s.Size > maxTextBytes {
		return "", false, nil
	}
	var content bytes.Buffer
	err := s.writeTo(&content)
	return content.String(), bytes.IndexByte(content.Bytes(), 0) < 0, err
}

func (s side) label(prefix string) string {
	if s.Kind == "" {
		return "/dev/null"
	}
	return gitQuote(prefix + s.name)
}

func (d differ) rename(source, target step) {
	from, to := string(source.Path), string(target.Path)
	d.printf("diff --git %s %s\n", gitQuote("a/"+from), gitQuote("b/"+to))
	d.modes(source.now, target.After)
	d.printf("similarity index 100%%\nrename from %s\nrename to %s\n", gitQuote(from), gitQuote(to))
}

func (d differ) modes(before, after state) {
	switch was, is := before.gitMode(), after.gitMode(); {
	case was == "":
		d.printf("new file mode %s\n", is)
	case is == "":
		d.printf("deleted file mode %s\n", was)
	case was != is:
		d.printf("old mode %s\nnew mode %s\n", was, is)
	}
}

func (d differ) step(s step) error {
	absent := side{name: string(s.Path)}
	before, after := absent, absent
	if s.now.gitMode() != "" {
		before = side{s.now, d.project, absent.name}
	}
	if s.After.gitMode() != "" {
		after = side{s.After, d.files, absent.name}
	}
	if before.Kind == after.Kind {
		return d.file(before, after)
	}
	if err := d.file(before, absent); err != nil {
		return err
	}
	return d.file(absent, after)
}

func (d differ) file(before, after side) error {
	if before.gitMode() == after.gitMode() && before.Content == after.Content {
		return nil
	}
	d.printf("diff --git %s %s\n", gitQuote("a/"+before.name), gitQuote("b/"+after.name))
	d.modes(before.state, after.state)
	if before.Content == after.Content {
		return nil
	}
	oldText, oldIsText, err := before.text()
	if err != nil {
		return err
	}
	newText, newIsText, err := after.text()
	if err != nil {
		return err
	}
	switch {
	case oldIsText && newIsText:
		return d.hunks(before.label("a/"), after.label("b/"), oldText, newText)
	case d.terminal:
		d.printf("Binary or huge files %s and %s differ (%d -> %d bytes)\n", before.label("a/"), after.label("b/"), before.Size, after.Size)
		return nil
	default:
		return d.binary(before, after)
	}
}

func (d differ) hunks(oldLabel, newLabel, oldText, newText string) error {
	patch, err := udiff.ToUnified(oldLabel, newLabel, oldText, udiff.Lines(oldText, newText), udiff.DefaultContextLines)
	if err != nil || !d.terminal {
		d.printf("%s", patch)
		return err
	}
	for line := range strings.Lines(patch) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable.Line(cell)
		}
		d.printf("%s\n", strings.Join(cells, "\t"))
	}
	return nil
}

// gitQuote writes a name that is not all plain characters as a C string.
func gitQuote(name string) string {
	if printable.Command([]string{name}) == name {
		return name
	}
	quoted := []byte{'"'}
	for _, char := range []byte(name) {
		switch {
		case char == '"' || char == '\\':
			quoted = append(quoted, '\\', char)
		case char < ' ' || char > '~':
			quoted = fmt.Appendf(quoted, `\%03o`, char)
		default:
			quoted = append(quoted, char)
		}
	}
	return string(quoted) + `"`
}
