package approvals

import (
	"context"
	"errors"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// A Kind says what a question is about.
type Kind string

// The kinds of question.
const (
	KindNetwork Kind = "network"
	KindCommand Kind = "command"
	KindAction  Kind = "action"
)

// A Question is what every approver is shown. All its text but ID, Kind, Host
// and Rule may come from a sandbox, and is hostile.
type Question struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`

	// For KindNetwork. Rule is what every answer but Once would allow or deny.
	Host policy.Host `json:"host,omitzero"`
	Port uint16      `json:"port,omitempty"`
	Rule string      `json:"rule,omitempty"`

	// For KindCommand.
	Command string   `json:"command,omitempty"`
	Dangers []string `json:"dangers,omitempty"`

	// For KindAction.
	Action     string   `json:"action,omitempty"`
	Repository string   `json:"repository,omitempty"`
	Refs       []string `json:"refs,omitempty"`

	// Detail says in one line why a command or an action needs an answer.
	Detail string `json:"detail,omitempty"`

	// Program raised a question about a connection or an action, if it was found. Others may wait with it.
	Program *policy.Process `json:"program,omitempty"`

	ExpiresAt time.Time `json:"expiresAt"`
	Sandbox   Sandbox   `json:"sandbox"`
}

// A Sandbox tells an approver who is asking.
type Sandbox struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Project string   `json:"project"`
	Command []string `json:"command"`
}

// An Answer settles a question.
type Answer string

// The answers. A command or an action takes only Once and Deny.
const (
	Once        Answer = "once"         // the connections now waiting
	Run         Answer = "run"          // until this run ends
	Save        Answer = "save"         // in the user's file
	SaveProject Answer = "save-project" // in the project's entry there
	Deny        Answer = "deny"         // until this run ends
	SaveDeny    Answer = "save-deny"    // a deny rule in the user's file
)

// Accepts reports whether answer is one that q can take.
func (q Question) Accepts(answer Answer) bool {
	switch answer {
	case Once, Deny:
		return true
	case Run, Save, SaveProject, SaveDeny:
		return q.Kind == KindNetwork
	default:
		return false
	}
}

// Errors from a [Settle] function.
var (
	ErrSettled   = errors.New("the question is already settled")
	ErrBadAnswer = errors.New("the question does not take that answer")
	ErrNotSaved  = errors.New("the answer holds for this run, but was not saved")
)

// Settle answers a question. It returns once the answer is in force and saved.
type Settle func(Answer) error

// An Approver puts questions to a person or a program.
type Approver interface {
	// Connected reports whether somebody is there to answer. It must not block for long.
	Connected() bool
	// Present shows the question until ctx ends, and passes any answer to
	// settle. To return without settling is to give no answer; an error says why.
	// Every approver is shown an open question, whether connected or not.
	Present(ctx context.Context, question Question, settle Settle) error
}

// An Outcome says how a question ended.
type Outcome struct {
	Question Question
	// Answer is empty if nobody answered.
	Answer Answer
	// Reason and Approver are as in [Reply].
	Reason, Approver string
	Waited           time.Duration
	// Abandoned says that every connection had given up before the answer came, so Once allowed nothing.
	Abandoned bool
}
