package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/egressbox/egressbox/internal/printable"
)

const (
	maxDepth  = 32
	maxValues = 500_000 // with maxDepth, bounds the parser's work on a hostile file
)

// An Error is a fault in the settings. Its text is safe in a terminal.
type Error struct {
	Source  Source
	Problem string
}

func (e *Error) Error() string { return printable.Line(string(e.Source) + ": " + e.Problem) }

func errorAt(source Source, format string, args ...any) error {
	return &Error{source, fmt.Sprintf(format, args...)}
}

// A document is the text of one settings file and its syntax tree.
type document struct {
	name string
	// text is in UTF-8, with no byte order mark. The tree's offsets point into it.
	text []byte
	// parsed is text as the parser sees it: every line, the last too, ends in a line feed.
	parsed []byte
	// root is nil if the text holds nothing but space and comments.
	root       *hujson.Value
	lineStarts []int
	faults     *faultList
	folders
}

// folders are what the paths in a document are relative to.
type folders struct {
	home    string
	project string // empty if there is none
	workDir string // stands in for a missing project, in denials
	own     string // holds the file itself
}

func parseDocument(name string, content []byte, relativeTo folders) (*document, error) {
	doc := &document{name: printable.Line(name), folders: relativeTo}
	var err error
	if doc.text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, errorAt(Source(name), "%v; save the file as UTF-8", err)
	}
	// The parser wants a line feed after every // comment, the last one too.
	text := append(bytes.Clone(doc.text), '\n')
	doc.lineStarts = []int{0}
	for i, char := range doc.text {
		if char == '\r' && (i+1 == len(doc.text) || text[i+1] != '\n') {
			text[i] = '\n'
		}
		if text[i] == '\n' {
			doc.lineStarts = append(doc.lineStarts, i+1)
		}
	}
	doc.parsed = text
	if err := doc.checkEncoding(); err != nil {
		return nil, err
	}
	if hujson.Extra(text).IsValid() {
		return doc, nil
	}
	if err := doc.checkBounds(text); err != nil {
		return nil, err
	}
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, doc.syntaxError(err)
	}
	doc.root = &root
	return doc, nil
}

func (d *document) lineAt(offset int) int {
	line, _ := slices.BinarySearch(d.lineStarts, offset+1)
	return line
}

// sourceAt gives the name alone for a flag or a variable, which has no lines.
func (d *document) sourceAt(offset int) Source {
	if d.lineStarts == nil {
		return Source(d.name)
	}
	return Source(d.name + ":" + strconv.Itoa(d.lineAt(offset)))
}

func (d *document) checkEncoding() error {
	for offset := 0; offset < len(d.text); {
		char, size := utf8.DecodeRune(d.text[offset:])
		if char == 0 || char == utf8.RuneError && size == 1 {
			return errorAt(d.sourceAt(offset), "this is not UTF-8 text; save the file with the encoding UTF-8")
		}
		offset += size
	}
	return nil
}

// checkBounds runs before the parser, which would recurse and allocate without limit.
func (d *document) checkBounds(text []byte) error {
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '/':
			i += commentLength(text[i:]) - 1
		case '{', '[':
			if depth++; depth > maxDepth {
				return errorAt(d.sourceAt(i), "brackets are nested more than %d deep; look for one that is not closed", maxDepth)
			}
		case '}', ']':
			depth--
		case ',':
			if values++; values > maxValues {
				return errorAt(d.sourceAt(i), "a settings file holds at most %d values; wildcards and ranges need fewer", maxValues)
			}
		}
	}
	return nil
}

// commentLength measures the comment that text starts with. It is 1 if there is none.
func commentLength(text []byte) int {
	var end string
	switch {
	case bytes.HasPrefix(text, []byte("//")):
		end = "\n"
	case bytes.HasPrefix(text, []byte("/*")):
		end = "*/"
	default:
		return 1
	}
	if inside := bytes.Index(text[2:], []byte(end)); inside >= 0 {
		return 2 + inside + len(end)
	}
	return len(text)
}

// syntaxError words the parser's error afresh, since that may quote a password.
func (d *document) syntaxError(err error) error {
	line, column := 1, 1
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column) // else it is line 1
	offset := len(d.text)
	if line <= len(d.lineStarts) {
		offset = min(offset, d.lineStarts[line-1]+column-1)
	}
	wholeLine, _, _ := bytes.Cut(d.text[d.lineStarts[d.lineAt(offset)-1]:], []byte("\n"))
	next, _ := utf8.DecodeRune(d.text[offset:])
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	var problem string
	switch {
	case bytes.ContainsAny(wholeLine, "“”„‘’«»"):
		problem = `this line has curly quotes, as a word processor types them; use straight ones (")`
	case says("parsing comment"):
		problem = "this comment is not closed; end it with */"
	case errors.Is(err, io.ErrUnexpectedEOF):
		problem = "the file ends too soon; a closing quote, ] or } is missing"
	case next == '"' && says("invalid literal"):
		problem = `this string is not closed on its line, or holds a tab or a lone backslash; write a backslash as \\`
	case next == '\'':
		problem = `a string takes double quotes ("), not single ones`
	case next == '`':
		problem = "this looks like a Markdown code fence; delete the lines that start with ```"
	case next == '#':
		problem = "a comment starts with //, not #"
	case !strconv.IsPrint(next):
		problem = fmt.Sprintf("column %d holds the invisible character %U; delete it", column, next)
	case says("invalid literal"):
		problem = "this is not a JSON value; keys and strings take double quotes, and true, false and null are in lower case"
	case says("after top-level value"):
		problem = "there is text after the settings end; put all of them inside one { }"
	case says("after object name"):
		problem = "a colon must follow the key"
	case says("(expecting ','"):
		problem = fmt.Sprintf("a comma or a closing bracket is missing before the %q in column %d", next, column)
	default:
		problem = fmt.Sprintf("the %q in column %d does not belong there; settings are JSON with comments", next, column)
	}
	return errorAt(d.sourceAt(offset), "%s", problem)
}
