package overlay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/egressbox/egressbox/internal/fileview/protect"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/project"
)

// maxTextBytes is the size above which a file is not compared line by line.
const maxTextBytes = 4 << 20

// DiffOptions adjust [Store.Diff].
type DiffOptions struct {
	// Terminal escapes control characters, sums binary and huge files up in a line, and shows
	// blocked changes too. Without it the output is an exact patch of what apply could write.
	Terminal bool
	// Ignores, if set, has a terminal fold what git ignores into one line, unless paths are chosen.
	Ignores *project.Ignores
	// Protected and Paths are as in [ApplyOptions].
	Protected protect.Set
	Paths     Paths
}

// Diff writes a run's changes in git's format, against the project as it is now.
// What that format cannot say comes first, as comments. It returns lines for the user,
// on what is blocked and on why the patch cannot be applied.
func (s Store) Diff(id string, out io.Writer, options DiffOptions) (notices []string, err error) {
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
	steps, err := h.check(d.trees, changes, options.Protected)
	if err != nil {
		return nil, err
	}
	steps, _, idle := options.Paths.choose(steps)
	if err := h.wantNoIdle(idle); err != nil {
		return nil, err
	}
	var folded string
	if d.terminal && options.Ignores != nil && len(options.Paths) == 0 {
		steps, folded = fold(steps, options.Ignores)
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
	for _, change := range blocked {
		notices = append(notices, change.String())
	}
	if !d.terminal {
		steps = free
		if obstacle := d.obstacleToGit(steps); obstacle != "" {
			notices = append(notices, "`git apply` would stop part way, since "+obstacle+", so the patch is marked for it to refuse; use `egressbox changes apply`")
			d.spoil(obstacle)
		}
	}
	from, gone := renames(steps, false)
	for i, s := range steps {
		if source, renamed := from[i]; renamed {
			d.rename(steps[source], s)
		} else if !gone[i] && !s.withheld {
			if err := d.step(s); err != nil {
				d.spoil("it is cut short")
				return nil, printableError{errors.Join(err, d.out.Flush())}
			}
		}
	}
	if folded != "" {
		d.printf("# Not shown, since git ignores them: %s. To see them: egressbox changes diff %s -- PATH\n", folded, id)
	}
	return notices, d.out.Flush()
}

// spoil writes a hunk that belongs to no file, for which git refuses the whole patch.
func (d differ) spoil(reason string) {
	d.printf("\n# This patch must not be applied: %s.\n@@ -0,0 +0,0 @@\n# git stops at the line above.\n", reason)
}

// obstacleToGit names what git would notice only after it has begun to write.
func (d differ) obstacleToGit(steps []step) string {
	show := func(folder string) string { return printable.Command([]string{folder + "/"}) }
	// git removes a folder only along with the last file in it.
	emptied := map[string]bool{}
	for _, s := range slices.Backward(steps) {
		if name := string(s.Path); s.now.gitMode() != "" || emptied[name] {
			emptied[path.Dir(name)] = true
		}
	}
	givesWay := map[string]bool{}
	for _, s := range steps {
		name, folder := string(s.Path), path.Dir(string(s.Path))
		switch {
		case givesWay[folder] && s.now.gitMode() == "" && !emptied[name]:
			return "it cannot remove " + show(name) + " to make way for a file"
		case s.now.Kind == Special && s.After.Kind != "":
			return "it cannot replace the special file " + printable.Command([]string{name})
		}
		givesWay[name] = s.now.Kind == Folder && (givesWay[folder] || s.After.gitMode() != "")
		if info, err := d.project.statFolder(folder); err == nil && info.Mode()&0o200 == 0 {
			return show(folder) + " is read-only"
		}
	}
	return ""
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
