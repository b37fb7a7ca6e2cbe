// Package sniff finds the host names in the first bytes of a tunnel.
//
// It reads as generously as the most lenient server, and then fails on what it
// cannot be sure of, so that no spelling shows us one name and a server another.
package sniff

import (
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Protocol is what a stream's first bytes turned out to be.
type Protocol uint8

// The protocols.
const (
	Unknown Protocol = iota // too early to say
	Other
	TLS
	HTTP
)

type stage uint8

const (
	atStart stage = iota
	inRecord
	inPadding
	inMethod
	inLine
)

const (
	recordChangeCipher = 20
	recordAlert        = 21
	recordHandshake    = 22
	recordHeartbeat    = 24
)

// A Classifier tells the protocol of a stream in constant space. While it says
// Unknown, no server can have acted on a name, so the bytes may be passed on:
// a protocol that waits after a few bytes is never stalled.
type Classifier struct {
	stage stage
	// word is the start of the first record, or of the line's current word.
	word    [6]byte
	length  int
	words   int  // finished words of the first line
	isGet   bool // the first word is GET
	settled Protocol
}

// Feed takes the stream's next bytes.
func (c *Classifier) Feed(data []byte) Protocol {
	for i := 0; i < len(data) && c.settled == Unknown; i++ {
		c.settled = c.step(data[i])
	}
	return c.settled
}

func (c *Classifier) step(b byte) Protocol {
	if c.stage == atStart {
		c.stage = inPadding
		if recordChangeCipher <= b && b <= recordHeartbeat {
			c.stage = inRecord
		}
	}
	switch {
	case c.stage == inRecord:
		return c.stepRecord(b)
	case c.stage == inPadding && (isSpace(b) || b == '\n'):
		return Unknown
	case b == '\n':
		return Other
	case isSpace(b):
		if c.stage == inMethod {
			c.stage, c.isGet = inLine, string(c.word[:c.length]) == "GET"
		}
		if c.length > 0 {
			c.words, c.length = min(c.words+1, 2), 0
		}
		return Unknown
	case c.stage != inLine && !httpguts.IsTokenRune(rune(b)):
		return Other
	case c.stage == inPadding:
		c.stage = inMethod
	}
	if c.length < len(c.word) {
		c.word[c.length] = b
		c.length++
	}
	// HTTP/0.9 has no version, but some servers route it by a URL or a Host header.
	if c.words == 2 && c.wordIs("HTTP/") || c.words == 1 && c.isGet && (c.wordIs("/") || c.wordIs("http:/") || c.wordIs("https:")) {
		return HTTP
	}
	return Unknown
}

func (c *Classifier) wordIs(text string) bool {
	return c.length == len(text) && strings.EqualFold(string(c.word[:c.length]), text)
}

// stepRecord takes any record of version 3.x for TLS. Some servers ignore the
// version, so a hello or a warning counts under any other as well.
func (c *Classifier) stepRecord(b byte) Protocol {
	c.word[c.length] = b
	c.length++
	if c.length < len(c.word) {
		return Unknown
	}
	kind, major, size, first := c.word[0], c.word[1], int(c.word[3])<<8|int(c.word[4]), c.word[5]
	if major == 3 || first == 1 && (kind == recordHandshake && size > 0 || kind == recordAlert && size == 2) {
		return TLS
	}
	return Other
}

func isSpace(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\v' || b == '\f' }
