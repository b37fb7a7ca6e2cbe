package gitwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Limits on the part of a push that comes before the pack.
const (
	maxCommandBytes = 4 << 20
	maxRefLength    = 1024 // a push with a longer name is refused
)

// An Update is one ref that a push would move.
type Update struct {
	Ref    string
	Delete bool
}

// A Push is the command section of a git-receive-pack request.
type Push struct {
	// Updates is empty in the probe that git sends before a large push.
	Updates []Update
	// Raw is every byte that was read.
	Raw []byte

	wantsReport, wantsSideBand bool
}

// ReadPush reads up to the first flush and no further, so the pack can stream.
func ReadPush(body io.Reader) (*Push, error) {
	var raw bytes.Buffer
	body = io.TeeReader(body, &raw)
	push := &Push{}
	for {
		line, err := readPacket(body)
		switch {
		case err != nil:
			return nil, err
		case raw.Len() > maxCommandBytes:
			return nil, fmt.Errorf("its list of refs is longer than %d MiB; push fewer at once", maxCommandBytes>>20)
		case line == "":
			push.Raw = raw.Bytes()
			return push, nil
		}
		if err := push.addLine(strings.TrimSuffix(line, "\n")); err != nil {
			return nil, err
		}
	}
}

func (p *Push) addLine(line string) error {
	if id, ok := strings.CutPrefix(line, "shallow "); ok && isObjectID(id) {
		return nil
	}
	command, capabilities, _ := strings.Cut(line, "\x00")
	if command == "push-cert" {
		return errors.New("it is signed; push with --no-signed")
	}
	fields := strings.SplitN(command, " ", 3)
	if len(fields) != 3 || !isObjectID(fields[0]) || !isObjectID(fields[1]) || len(fields[0]) != len(fields[1]) {
		return errors.New("a line is not a ref update")
	}
	if !ValidRef(fields[2]) {
		return errors.New("a ref has a bad name")
	}
	for capability := range strings.FieldsSeq(capabilities) {
		p.wantsReport = p.wantsReport || capability == "report-status" || capability == "report-status-v2"
		p.wantsSideBand = p.wantsSideBand || capability == "side-band-64k"
	}
	p.Updates = append(p.Updates, Update{Ref: fields[2], Delete: strings.Trim(fields[1], "0") == ""})
	return nil
}

func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// ValidRef reports whether git would take ref as a full ref name.
func ValidRef(ref string) bool {
	isForbidden := func(c rune) bool { return c <= ' ' || c == 0x7f || strings.ContainsRune(`~^:?*[\`, c) }
	if !strings.HasPrefix(ref, "refs/") || len(ref) > maxRefLength || strings.HasSuffix(ref, ".") ||
		strings.Contains(ref, "..") || strings.Contains(ref, "@{") || strings.ContainsFunc(ref, isForbidden) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(ref, "/"), func(part string) bool {
		return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
	})
}

// Rejection returns the reply that makes git show reason, which is one short
// line, beside every ref. It returns false if the client asked for no report,
// and would take any reply for success.
func (p *Push) Rejection(reason string) ([]byte, bool) {
	if !p.wantsReport {
		return nil, false
	}
	var reply bytes.Buffer
	send := func(text string) {
		if p.wantsSideBand {
			text = packet("\x01" + text)
		}
		reply.WriteString(text)
	}
	send(packet("unpack ok\n"))
	for _, update := range p.Updates {
		send(packet("ng " + update.Ref + " " + reason + "\n"))
	}
	send(flush)
	if p.wantsSideBand {
		reply.WriteString(flush)
	}
	return reply.Bytes(), true
}
