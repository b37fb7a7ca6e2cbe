// Package runlink connects runs to serve, over a Unix socket in the state folder that
// only their own user can use.
//
// A run holds a [Client] and serve holds the [Hub]. Each sends JSON lines. A run
// never depends on serve: without it, events go nowhere and nobody is connected.
package runlink

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/policy"
)

const (
	formatVersion  = 1
	maxMessageSize = 1 << 20 // so a larger question is left to other approvers
)

// A message has one field set. Each side ignores those that it does not know.
type message struct {
	// From a run. Hello comes first.
	Hello    *hello          `json:"hello,omitempty"`
	Decision *Decision       `json:"decision,omitempty"`
	Command  *Command        `json:"command,omitempty"`
	Usage    *usage          `json:"usage,omitempty"`
	Question json.RawMessage `json:"question,omitempty"`
	Withdraw string          `json:"withdraw,omitempty"`
	Outcome  *Outcome        `json:"outcome,omitempty"`
	Result   *result         `json:"result,omitempty"`
	Probe    bool            `json:"probe,omitempty"` // is somebody there to answer?
	// Remember lists an answer for the run, and Forget has the id of one that is gone.
	Remember *approvals.Remembered `json:"remember,omitempty"`
	Forget   string                `json:"forget,omitempty"`

	// From serve.
	Connected *bool       `json:"connected,omitempty"` // the reply to Probe, and sent unasked on a change
	Answer    *answer     `json:"answer,omitempty"`
	Revoke    *revocation `json:"revoke,omitempty"`
}

type hello struct {
	Version   int               `json:"v"`
	Sandbox   approvals.Sandbox `json:"sandbox"`
	StartedAt time.Time         `json:"startedAt"`
}

// A Decision stands for Count events that differ only in their time, and has that of the last.
type Decision struct {
	policy.Event
	Count int `json:"count"`
}

// A Command is one that the gate refused or asked about, and what became of it.
type Command struct {
	Time     time.Time       `json:"time"`
	Command  string          `json:"command"`
	Decision policy.Decision `json:"decision"`
	// Reason is an approver's, or policy.ReasonDenylist if the gate asked nobody.
	Reason policy.Reason `json:"reason"`
	// Detail says what the gate had against it.
	Detail string `json:"detail"`
	// These are as in [policy.Verdict].
	Approver    string `json:"approver,omitempty"`
	Explanation string `json:"explanation,omitempty"`
}

// usage holds what was metered since the last one, but Connections is a level.
type usage struct {
	Connections int             `json:"connections"`
	Sent        int64           `json:"sent,omitempty"`
	Received    int64           `json:"received,omitempty"`
	Dials       []time.Duration `json:"dials,omitempty"`
	Dropped     int             `json:"dropped,omitempty"`
}

// An Outcome says how a question ended.
type Outcome struct {
	ID        string           `json:"id"`
	Kind      approvals.Kind   `json:"kind"`
	Answer    approvals.Answer `json:"answer"` // empty if nobody answered
	Reason    string           `json:"reason,omitempty"`
	Approver  string           `json:"approver,omitempty"`
	Waited    time.Duration    `json:"waited"`
	Abandoned bool             `json:"abandoned,omitempty"`
}

type answer struct {
	Serial   int              `json:"serial"`
	ID       string           `json:"id"`
	Answer   approvals.Answer `json:"answer"`
	Reason   string           `json:"reason,omitempty"`
	Approver string           `json:"approver,omitempty"`
}

// A revocation withdraws an answer for the run.
type revocation struct {
	Serial int    `json:"serial"`
	ID     string `json:"id"`
}

// A result carries what settling or withdrawing an answer returned.
type result struct {
	Serial int    `json:"serial"`
	Error  string `json:"error,omitempty"`
	// Is holds the text of the one of settleErrors that Error wraps.
	Is string `json:"is,omitempty"`
}

var settleErrors = [...]error{approvals.ErrSettled, approvals.ErrBadAnswer, approvals.ErrNotSaved, ErrNotRemembered}

func newResult(serial int, err error) *result {
	r := &result{Serial: serial}
	if err != nil {
		r.Error = err.Error()
	}
	for _, known := range settleErrors {
		if errors.Is(err, known) {
			r.Is = known.Error()
		}
	}
	return r
}

func (r result) err() error {
	if r.Error == "" {
		return nil
	}
	remote := remoteError{text: r.Error}
	for _, known := range settleErrors {
		if r.Is == known.Error() {
			remote.cause = known
		}
	}
	return remote
}

type remoteError struct {
	text  string
	cause error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.cause }

// receive handles messages until the stream ends, one is malformed or handle returns false.
func receive(stream io.Reader, handle func(message) bool) {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxMessageSize)
	for lines.Scan() {
		var next message
		if json.Unmarshal(lines.Bytes(), &next) != nil || !handle(next) {
			return
		}
	}
}
