//go:build unix

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/egressbox/egressbox/internal/printable"
)

// The host and init talk over a stream socket. The host sends the setup, and once init
// is ready, one byte for each command, which carries a new socket and the command's files.
// On that socket it sends the launch, and then one byte for each signal. Init sends
// reports on both. When the host closes a command's socket the command is killed, and
// when either side closes the first, the sandbox ends.

// These arguments make a program that calls Init act as a sandbox's init, as one that
// only looks after the commands and confines nothing itself, or as a session leader.
const (
	initArgument      = "egressbox-sandbox-init"
	plainInitArgument = "egressbox-plain-init"
	leaderArgument    = "egressbox-session-leader"
)

// The descriptors that init inherits. Its own standard error leads to the host,
// which reads it only to explain a failed launch.
const (
	controlFD = iota + 3
	bridgeFD
	foldersFD
	executableFD
	firstDataFD
)

type reportKind uint8

const (
	reportReady   reportKind = iota + 1
	reportStarted            // the text is the command's process id
	reportExited             // the text is its status
	reportStopped
	reportNotConfined
	reportFailed
	reportNotFound
	reportNotExecutable
	reportSocketsGap
	reportDevicesGap
	reportRenamesGap
	reportNestingGap
	reportDropped      // the text is an index of the plan's Watched
	reportChownIgnored // comes before reportExited
)

// A report is a kind, a 16-bit length and that much text. Once a command
// has run, reports are hostile.
type report struct {
	kind reportKind
	text string
}

const maxReportText = 4096 // past it, the command counts as killed

func (r report) send(host io.Writer) error {
	text := r.text[:min(len(r.text), maxReportText)]
	head := binary.BigEndian.AppendUint16([]byte{byte(r.kind)}, uint16(len(text)))
	_, err := host.Write(append(head, text...))
	return err
}

func readReport(init io.Reader) (report, error) {
	var head [3]byte
	if _, err := io.ReadFull(init, head[:]); err != nil {
		return report{}, err
	}
	length := binary.BigEndian.Uint16(head[1:])
	if length > maxReportText {
		return report{}, errors.New("the sandbox's init sent an oversized report")
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(init, text); err != nil {
		return report{}, err
	}
	return report{reportKind(head[0]), printable.Line(string(text))}, nil
}

func reportOf(err error) report {
	if told, ok := errors.AsType[report](err); ok {
		return told
	}
	return report{reportFailed, err.Error()}
}

// A report of failure is an error, on both sides.
func (r report) Error() string {
	if cause := r.Unwrap(); cause != nil {
		return fmt.Sprintf("%v: %s", cause, r.text)
	}
	return r.text
}

func (r report) Unwrap() error {
	switch r.kind {
	case reportNotFound:
		return ErrNotFound
	case reportNotExecutable:
		return ErrNotExecutable
	default:
		return nil
	}
}
