//go:build unix

package terminal

import (
	"bytes"
	"time"
)

// A key answers only if it stands alone, for a person who is typing at the
// command must not answer a question that they have not seen.
const (
	quietBefore = 500 * time.Millisecond
	quietAfter  = 250 * time.Millisecond
	// sequenceTimeout ends a sequence or a paste that never ends, such as Alt-].
	sequenceTimeout = 3 * time.Second
	maxReplyBytes   = 4096
	ctrlC           = 0x03
)

// A keyFilter picks deliberate key presses out of type-ahead, pastes and the
// terminal's replies to escape sequences.
type keyFilter struct {
	scanner   scanner
	pasting   bool
	operands  int // bytes that still belong to the last sequence
	lastInput time.Time
	lastText  time.Time // at first, when the question appeared
	// ready is set once the quiet before a key has been seen, and not just timed:
	// what is read late, on a busy machine, may have been typed long before.
	ready     bool
	candidate byte
	// interrupted is set by Ctrl-C, which allows nothing and so counts at any time.
	interrupted bool
	// replies are the sequences that came in, for which the command may be waiting.
	replies []byte
}

func (k *keyFilter) feed(input []byte, now time.Time) {
	silence := now.Sub(k.lastInput)
	if silence > sequenceTimeout || silence > quietBefore && k.scanner.state == afterEscape && !k.pasting {
		k.scanner.state, k.pasting, k.operands = inText, false, 0
	}
	k.lastInput = now
	for _, b := range input {
		k.interrupted = k.interrupted || b == ctrlC && !k.pasting
		isText, ended := k.scanner.scan(b)
		switch {
		case ended != nil:
			k.takeSequence(ended)
		case isText && k.operands > 0:
			k.operands--
		case isText:
			k.candidate = 0
			if !k.pasting && k.ready {
				k.candidate = b
			}
			k.lastText, k.ready = now, false
		}
	}
}

func (k *keyFilter) takeSequence(sequence []byte) {
	switch string(sequence) {
	case "\x1b[200~":
		k.pasting = true
	case "\x1b[201~":
		k.pasting = false
	case "\x1bO": // a keypad or function key
		k.operands = 1
	case "\x1b[M": // a mouse report in the oldest form
		k.operands = 3
	default:
		if !k.pasting && isReply(sequence) && len(sequence) < maxSequenceBytes && len(k.replies) < maxReplyBytes {
			k.replies = append(k.replies, sequence...)
		}
	}
}

// isReply tells what a terminal reports from the sequences that stand for keys.
func isReply(sequence []byte) bool {
	switch {
	case len(sequence) < 2:
		return false
	case sequence[1] == '[':
		return bytes.HasPrefix(sequence, []byte("\x1b[?")) || bytes.ContainsAny(sequence[len(sequence)-1:], "Rcnty")
	default:
		return sequence[1] == '\\' || stateAfter(sequence[1]) == inString
	}
}

// pressed returns a key that has stood alone for long enough, once; otherwise 0.
// All that was typed before now must have been fed.
func (k *keyFilter) pressed(now time.Time) byte {
	k.ready = now.Sub(k.lastText) >= quietBefore
	if k.candidate == 0 || now.Sub(k.lastText) < quietAfter {
		return 0
	}
	key := k.candidate
	k.candidate = 0
	return key
}
