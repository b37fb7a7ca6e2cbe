package config

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// The functions here change a document's text in one place, and leave every other byte alone.

// A span is the extent of a list's element or an object's member.
type span struct{ start, end int }

func childrenOf(container *hujson.Value) (spans []span) {
	switch value := container.Value.(type) {
	case *hujson.Array:
		for _, element := range value.Elements {
			spans = append(spans, span{element.StartOffset, element.EndOffset})
		}
	case *hujson.Object:
		for _, pair := range value.Members {
			spans = append(spans, span{pair.Name.StartOffset, pair.Value.EndOffset})
		}
	}
	return spans
}

func (d *document) replaced(start, end int, with string) []byte {
	return slices.Concat(d.text[:start], []byte(with), d.text[end:])
}

func (d *document) lineEnding() string {
	if len(d.lineStarts) == 1 {
		return "\n"
	}
	first := d.text[:d.lineStarts[1]]
	return string(first[len(bytes.TrimRight(first, "\r\n")):])
}

// indentAt returns the indentation of offset's line, and whether only that stands before offset.
func (d *document) indentAt(offset int) (indent string, startsLine bool) {
	before := d.text[d.lineStarts[d.lineAt(offset)-1]:offset]
	rest := bytes.TrimLeft(before, " \t")
	return string(before[:len(before)-len(rest)]), len(rest) == 0
}

// indentStep returns one level of indentation. It is empty if the settings are all on one line.
func (d *document) indentStep() string {
	members := childrenOf(d.root)
	if len(members) == 0 {
		return "  "
	}
	if d.lineAt(d.root.StartOffset) == d.lineAt(d.root.EndOffset-1) {
		return ""
	}
	outer, _ := d.indentAt(d.root.StartOffset)
	inner, _ := d.indentAt(members[0].start)
	return cmp.Or(strings.TrimPrefix(inner, outer), "  ")
}

// commaAfter returns the offset of the comma that follows a value, or -1.
func (d *document) commaAfter(end int) int {
	for i := end; i < len(d.parsed); i += commentLength(d.parsed[i:]) {
		if d.parsed[i] == ',' {
			return i
		}
		if !strings.ContainsRune(" \t\r\n/", rune(d.parsed[i])) {
			break
		}
	}
	return -1
}

// A fragment is new JSON: a literal, inside any number of members, and perhaps inside a list.
type fragment struct {
	names   []string
	inList  bool
	literal string
}

// render puts the fragment on one line if step is empty.
func (f fragment) render(indent, step, lineEnding string) string {
	wrap := func(open string, inner fragment, closing string) string {
		if step == "" {
			return open + inner.render("", "", "") + closing
		}
		return open + lineEnding + indent + step + inner.render(indent+step, step, lineEnding) + lineEnding + indent + closing
	}
	if len(f.names) == 0 {
		return f.literal
	}
	name := string(hujson.String(f.names[0])) + ": "
	switch inner := (fragment{f.names[1:], f.inList, f.literal}); {
	case len(inner.names) > 0:
		return name + wrap("{", inner, "}")
	case f.inList:
		return name + wrap("[", inner, "]")
	default:
		return name + f.literal
	}
}

// appended adds a last child to a list or an object, in the style of the others.
func (d *document) appended(container *hujson.Value, child fragment) []byte {
	step, lineEnding := d.indentStep(), d.lineEnding()
	closing := container.EndOffset - 1
	outer, closesOnOwnLine := d.indentAt(closing)
	children := childrenOf(container)
	if len(children) == 0 {
		if step == "" {
			return d.replaced(closing, closing, child.render("", "", ""))
		}
		line := step + child.render(outer+step, step, lineEnding) + lineEnding + outer
		if closesOnOwnLine {
			return d.replaced(closing, closing, line)
		}
		return d.replaced(len(bytes.TrimRight(d.text[:closing], " \t")), closing, lineEnding+outer+line)
	}
	last := children[len(children)-1]
	indent, startsLine := d.indentAt(last.start)
	if !closesOnOwnLine {
		if startsLine {
			return d.replaced(last.end, last.end, ","+lineEnding+indent+child.render(indent, step, lineEnding))
		}
		return d.replaced(last.end, last.end, ", "+child.render("", "", ""))
	}
	// The new line goes after any comment that follows the last child.
	if indent == outer && !startsLine {
		indent += step
	}
	lineStart := closing - len(outer)
	line, between := indent+child.render(indent, step, lineEnding), string(d.text[last.end:lineStart])
	if d.commaAfter(last.end) >= 0 {
		return d.replaced(last.end, lineStart, between+line+","+lineEnding)
	}
	return d.replaced(last.end, lineStart, ","+between+line+lineEnding)
}

// without takes the chosen elements out of a list, with their commas. Comments stay.
func (d *document) without(array *hujson.Value, chosen func(index int) bool) (cuts []span) {
	children := childrenOf(array)
	lastKept := -1
	for i, child := range children {
		if !chosen(i) {
			lastKept = i
			continue
		}
		indent, startsLine := d.indentAt(child.start)
		comma := d.commaAfter(child.end)
		if comma == child.end {
			child.end++
		} else if comma >= 0 {
			cuts = append(cuts, span{comma, comma + 1})
		}
		rest := bytes.TrimLeft(d.parsed[child.end:], " \t\r")
		switch after := len(d.parsed) - len(rest); {
		case startsLine && rest[0] == '\n':
			child = span{child.start - len(indent), after + 1}
		case startsLine || d.text[child.start-1] == '[':
			child.end = len(d.text) - len(bytes.TrimLeft(d.text[child.end:], " "))
		default:
			child.start = len(bytes.TrimRight(d.text[:child.start], " "))
		}
		cuts = append(cuts, child)
	}
	// A list that had no trailing comma gets none, so that plain JSON stays plain.
	if last := len(children) - 1; lastKept >= 0 && lastKept < last && d.commaAfter(children[last].end) < 0 {
		comma := d.commaAfter(children[lastKept].end)
		cuts = append(cuts, span{comma, comma + 1})
	}
	return cuts
}

// cut removes the spans, which may overlap.
func (d *document) cut(spans []span) (text []byte) {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	from := 0
	for _, s := range spans {
		if s.start > from {
			text = append(text, d.text[from:s.start]...)
		}
		from = max(from, s.end)
	}
	return append(text, d.text[from:]...)
}
