//go:build unix

package terminal

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

const (
	// endSequence ends whatever escape sequence or string is unfinished.
	endSequence = "\x18\x1b\\"
	// resetScrollRegion removes the scrolling region, and leaves the cursor where it is.
	resetScrollRegion = "\x1b7\x1b[r\x1b8"
	// plainText leaves the modes in which text could be unseen or unreadable. It is
	// sent whatever the command seemed to do, for terminals differ in what they parse.
	plainText = endSequence +
		"\x1b[4i\x1b<" + // printer and VT52 modes
		"\x1b[?2026l\x1b[?69l" + resetScrollRegion + // frozen output, margins
		"\x1b[0m\x1b(B\x0f" + // attributes, character set
		"\x1b[2l\x1b[4l\x1b[?7h" // keyboard lock, insertion, wrapping
	defaultColours = "\x1b]104\x1b\\\x1b]110\x1b\\\x1b]111\x1b\\"
	// maxKeyboardLevels bounds the stack of the kitty keyboard protocol.
	maxKeyboardLevels = 16
)

// privateModes are those that a program would put back as it exits. The screen
// modes come first, since the rest apply to the screen that is showing.
var privateModes = [...]struct {
	number      int
	onByDefault bool
}{
	{1049, false}, {1047, false}, {47, false}, // the alternate screen
	{1, false}, {7, true}, {25, true}, // cursor keys, wrapping, cursor
	{9, false}, {1000, false}, {1002, false}, {1003, false}, {1006, false}, // mouse
	{1004, false}, {2004, false}, {2026, false}, // focus reports, bracketed paste, frozen output
}

const screenModes = 3

// screenState is what the command's output has done to the terminal.
type screenState struct {
	scanner  scanner
	lastByte byte
	midLine  bool

	changed         [len(privateModes)]bool
	region          string   // the sequence that set a scrolling region
	keyboardLevels  []string // the sequences that pushed kitty keyboard flags
	keyboardFlags   string   // the sequence that set such flags in place
	modifyOtherKeys string   // the sequence that set xterm's modifyOtherKeys
	recoloured      bool
}

func (s *screenState) observe(output []byte) {
	for _, b := range output {
		if s.lastByte == 0xc2 && b >= 0x80 && b <= 0x9f {
			// Some terminals take U+0080 to U+009F as ESC and a letter.
			s.scan(escape)
			s.scan(b - 0x40)
		} else {
			s.scan(b)
		}
		s.lastByte = b
	}
}

func (s *screenState) scan(b byte) {
	isText, ended := s.scanner.scan(b)
	switch {
	case isText && (b >= ' ' || b == '\n') && !s.isAlternate():
		s.midLine = b != '\n'
	case len(ended) < 2:
	case ended[1] == '[':
		s.applyControl(ended)
	case ended[1] == ']':
		s.recoloured = s.recoloured || setsColour(ended)
	case ended[1] == 'c':
		*s = screenState{recoloured: s.recoloured}
	}
}

func (s *screenState) applyControl(sequence []byte) {
	if len(sequence) < 3 {
		return
	}
	parameters, final := string(sequence[2:len(sequence)-1]), sequence[len(sequence)-1]
	switch {
	case (final == 'h' || final == 'l') && strings.HasPrefix(parameters, "?"):
		for field := range strings.SplitSeq(parameters[1:], ";") {
			number, _ := strconv.Atoi(field)
			s.setMode(number, final == 'h')
		}
	case final == 'r' && strings.Trim(parameters, "0123456789;") == "":
		s.region = ""
		if parameters != "" {
			s.region = string(sequence)
		}
	case final == 'u' && strings.HasPrefix(parameters, ">") && len(s.keyboardLevels) < maxKeyboardLevels:
		s.keyboardLevels = append(s.keyboardLevels, string(sequence))
	case final == 'u' && strings.HasPrefix(parameters, "<"):
		count, _ := strconv.Atoi(parameters[1:])
		s.keyboardLevels = s.keyboardLevels[:max(len(s.keyboardLevels)-max(count, 1), 0)]
	case final == 'u' && strings.HasPrefix(parameters, "="):
		s.keyboardFlags = ""
		if !strings.HasPrefix(parameters, "=0") {
			s.keyboardFlags = string(sequence)
		}
	case final == 'm' && strings.HasPrefix(parameters, ">4"):
		s.modifyOtherKeys = ""
		if strings.Trim(parameters[2:], ";0") != "" {
			s.modifyOtherKeys = string(sequence)
		}
	}
}

func (s *screenState) setMode(number int, on bool) {
	for i, mode := range privateModes {
		if mode.number != number {
			continue
		}
		if i < screenModes {
			clear(s.changed[:screenModes])
			s.region = ""
		}
		s.changed[i] = on != mode.onByDefault
	}
}

// setsColour reports whether an OSC string may change the palette, and does not just ask about it.
func setsColour(sequence []byte) bool {
	code, arguments, found := bytes.Cut(sequence[2:], []byte(";"))
	cut := len(sequence) == maxSequenceBytes
	switch number, _ := strconv.Atoi(string(code)); number {
	case 4, 5, 10, 11, 21:
		return cut || len(bytes.Trim(arguments, "0123456789;?\a")) > 0
	default:
		return cut && !found
	}
}

func (s *screenState) isAlternate() bool { return slices.Contains(s.changed[:screenModes], true) }

func (s *screenState) isMidSequence() bool { return s.scanner.state != inText }

// freshLine returns what moves the cursor to the start of an empty line.
func (s *screenState) freshLine() string {
	if !s.midLine {
		return ""
	}
	s.midLine = false
	return "\r\n"
}

// undo returns what puts the terminal back as the command found it. It is empty
// after a command that tidied up.
func (s *screenState) undo() string {
	var text string
	if s.isMidSequence() {
		text += endSequence
	}
	if count := len(s.keyboardLevels); count > 0 {
		text += "\x1b[<" + strconv.Itoa(count) + "u"
	}
	if s.keyboardFlags != "" {
		text += "\x1b[=0u"
	}
	if s.modifyOtherKeys != "" {
		text += "\x1b[>4m"
	}
	if s.region != "" {
		text += resetScrollRegion
	}
	return text + s.switchModes(false)
}

// redo is the reverse of undo.
func (s *screenState) redo() string {
	text := s.switchModes(true) + strings.Join(s.keyboardLevels, "") + s.keyboardFlags + s.modifyOtherKeys
	if s.region != "" {
		text += "\x1b7" + s.region + "\x1b8"
	}
	if s.isMidSequence() {
		text += string(s.scanner.sequence)
	}
	return text
}

func (s *screenState) switchModes(asCommandSet bool) string {
	var text string
	for i, mode := range privateModes {
		if !s.changed[i] {
			continue
		}
		final := "l"
		if asCommandSet != mode.onByDefault {
			final = "h"
		}
		text += "\x1b[?" + strconv.Itoa(mode.number) + final
	}
	return text
}
