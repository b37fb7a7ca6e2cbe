//go:build unix

package terminal

const (
	escape = 0x1b
	// maxSequenceBytes is how much of an escape sequence is kept to be looked at.
	maxSequenceBytes = 256
)

type scanState uint8

const (
	inText scanState = iota
	afterEscape
	inControlSequence // after CSI
	inString          // after OSC, DCS, APC, PM or SOS
)

// A scanner tells escape sequences from text, in a stream that is cut anywhere.
type scanner struct {
	state scanState
	// sequence is the unfinished sequence, or the one that has just ended.
	sequence []byte
}

// scan takes one byte. A string ends before the ESC of its terminator, which is
// then a sequence of its own.
func (s *scanner) scan(b byte) (isText bool, ended []byte) {
	switch {
	case b == escape:
		if s.state == inString {
			ended, s.sequence = s.sequence, nil
		}
		s.state, s.sequence = afterEscape, append(s.sequence[:0], b)
		return false, ended
	case s.state == inText:
		return true, nil
	case b == 0x18 || b == 0x1a: // CAN and SUB
	case s.state == inString:
		s.keep(b)
		if b != '\a' || s.sequence[1] != ']' {
			return false, nil
		}
	case b < ' ' || b > '~':
		return false, nil
	case s.state == inControlSequence:
		if s.keep(b); b < '@' {
			return false, nil
		}
	default:
		if s.keep(b); b < '0' {
			return false, nil
		}
		if s.state = stateAfter(b); len(s.sequence) == 2 && s.state != inText {
			return false, nil
		}
	}
	s.state = inText
	return false, s.sequence
}

func stateAfter(introducer byte) scanState {
	switch introducer {
	case '[':
		return inControlSequence
	case ']', 'P', '_', '^', 'X':
		return inString
	default:
		return inText
	}
}

func (s *scanner) keep(b byte) {
	if len(s.sequence) < maxSequenceBytes {
		s.sequence = append(s.sequence, b)
	}
}
