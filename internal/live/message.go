package live

import (
	"encoding/json"
	"time"
)

// A Message has one field set. A call ends with the owner's Done.
type Message struct {
	// From the caller. Hello, Check and Pty may come before the one Exec, Publish or Stop.

	// Hello is answered with OK once the sandbox is ready.
	Hello bool `json:"hello,omitempty"`
	// Check asks whether the sandbox is kept from these paths. The reply is OK.
	Check [][]byte `json:"check,omitempty"`
	// Pty asks for a terminal for that command. The reply is OK and PtyName, with the master and the slave.
	Pty *Words `json:"pty,omitempty"`
	// Exec comes with three streams. Stop is answered with OK at once.
	Exec    *Exec      `json:"exec,omitempty"`
	Publish *[2]uint16 `json:"publish,omitempty"` // the host's port and the sandbox's
	Stop    bool       `json:"stop,omitempty"`
	Signal  int        `json:"signal,omitempty"`
	// Connected says whether somebody is there to answer.
	Connected *bool   `json:"connected,omitempty"`
	Answer    *Answer `json:"answer,omitempty"`
	// Discard comes after Done, with an output that a background process may still write to.
	Discard bool `json:"discard,omitempty"`

	// From the owner.

	OK       bool            `json:"ok,omitempty"`
	PtyName  string          `json:"ptyName,omitempty"`
	Started  bool            `json:"started,omitempty"`
	Stopped  bool            `json:"stopped,omitempty"`
	Line     string          `json:"line,omitempty"`   // for standard error
	Notice   string          `json:"notice,omitempty"` // for the events
	Event    json.RawMessage `json:"event,omitempty"`
	Dropped  int             `json:"dropped,omitempty"` // events
	Question json.RawMessage `json:"question,omitempty"`
	Closed   string          `json:"closed,omitempty"` // a question's id
	Settled  *Answer         `json:"settled,omitempty"`
	Done     *Done           `json:"done,omitempty"`
}

// Words are what a command runs. Text is bytes here, which JSON would otherwise force into UTF-8.
type Words struct {
	Args     [][]byte `json:"args"`
	IsScript bool     `json:"isScript,omitempty"` // then Args is the script alone
}

// Exec describes a command.
type Exec struct {
	Words
	Dir     []byte        `json:"dir,omitempty"`
	Env     [][]byte      `json:"env,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Extra numbers the files that follow the three streams.
	Extra []int `json:"extra,omitempty"`

	Quiet       bool `json:"quiet,omitempty"`
	Verbose     bool `json:"verbose,omitempty"`
	FailOnBlock bool `json:"failOnBlock,omitempty"`
	Report      bool `json:"report,omitempty"`
	Events      bool `json:"events,omitempty"`
	// Approves says that the caller wants the questions, and Connected is as in [Message].
	Approves  bool `json:"approves,omitempty"`
	Connected bool `json:"connected,omitempty"`
}

// An Answer goes to the owner, and comes back with what became of it.
type Answer struct {
	ID       string `json:"id"`
	Decision string `json:"decision"`
	Reason   string `json:"reason,omitempty"`
	Approver string `json:"approver,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Done is how a call ended.
type Done struct {
	Status int             `json:"status"`
	Error  string          `json:"error,omitempty"`
	Port   uint16          `json:"port,omitempty"`
	Report json.RawMessage `json:"report,omitempty"`
}

// Encode prepares an event, a question or a report, whose packages are too slow to load for a plain exec.
func Encode[Plain any](value Plain) json.RawMessage {
	encoded, _ := json.Marshal(value) // they hold nothing but text, numbers and times
	return encoded
}

// Bytes prepares a list of text for a message.
func Bytes(texts []string) (list [][]byte) {
	for _, text := range texts {
		list = append(list, []byte(text))
	}
	return list
}

// Strings undoes [Bytes].
func Strings(list [][]byte) (texts []string) {
	for _, each := range list {
		texts = append(texts, string(each))
	}
	return texts
}
