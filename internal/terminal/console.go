// Package terminal relays between the user's terminal and a sandboxed command,
// and asks questions there.
//
// The command gets a pty of its own, so it cannot read or answer a question that
// is asked on the real terminal. The real one keeps its modes until the command
// shows that it wants the keyboard, so type-ahead and the other programs of a
// pipeline behave as they do without a sandbox.
//
// The command's output is not filtered: between questions it can draw what it
// likes, a false question included. No key pressed at a false one allows anything.
package terminal

import (
	"context"
	"os"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/printable"
)

// A Console is the user's side of one run, and an [approvals.Approver]. If none
// of its streams is a terminal it opens nothing and is never connected.
type Console struct {
	Relay
	files  [3]*os.File // the command's
	stderr *os.File    // nil if it is the terminal
}

// A Relay is the part of a [Console] that needs a terminal.
type Relay interface {
	// Pty returns the file that is to be the command's controlling terminal, or nil.
	Pty() *os.File
	// Start begins to relay keys, output, resizes and Ctrl-Z. Call it once, as the
	// command starts on [Console.Files]; not for a command on the real terminal.
	Start()
	// Signal sends SIGINT or SIGQUIT to the pty's foreground job, as its key would,
	// and reports whether it did. Until the command takes the keyboard, those keys
	// signal this process, which should pass them on here.
	Signal(os.Signal) bool
	// Suspend is for when the command has stopped. It restores the terminal, stops
	// this process's job, and returns once that is continued. It returns at once if
	// there is no terminal, or no shell that could continue the job.
	Suspend()
	// Connected reports whether a question could be asked now: this job is in the
	// foreground, and no other program, such as a pager, has the keyboard.
	Connected() bool
	// Present asks the question once the terminal is free, and waits for one key.
	// Ctrl-C denies it, after doing what it would have done with no question showing.
	Present(context.Context, approvals.Question, approvals.Settle) error
	// LastOutput is for once the command has ended. It shows what is waiting, and returns the last few lines.
	LastOutput() string
	// Close shows the command's remaining output and the waiting notices, and
	// restores the terminal. It may be called more than once.
	Close()

	shows(*os.File) bool
	showNotice(line string)
}

// With noRelay the command gets the streams as they are, and nothing is asked.
type noRelay struct{}

func (noRelay) Pty() *os.File         { return nil }
func (noRelay) Start()                {}
func (noRelay) Signal(os.Signal) bool { return false }
func (noRelay) Suspend()              {}
func (noRelay) Connected() bool       { return false }
func (noRelay) LastOutput() string    { return "" }
func (noRelay) Close()                {}
func (noRelay) shows(*os.File) bool   { return false }
func (noRelay) showNotice(string)     {}

func (noRelay) Present(context.Context, approvals.Question, approvals.Settle) error { return nil }

// A PtySource lends the pty of a sandbox that outlives the command.
type PtySource interface {
	OpenPty() (master, slave *os.File, err error)
	// ReturnPty takes the master back as the console closes, unless the real terminal has hung up.
	ReturnPty(master *os.File)
}

// Open makes a pty if one of the streams is a terminal. It changes nothing on
// that terminal yet, and questions can be asked at once.
func Open(stdin, stdout, stderr *os.File) (*Console, error) {
	return OpenWith(nil, stdin, stdout, stderr)
}

// OpenWith is [Open] with a pty from source.
func OpenWith(source PtySource, stdin, stdout, stderr *os.File) (*Console, error) {
	console := &Console{files: [3]*os.File{stdin, stdout, stderr}}
	var err error
	if console.Relay, err = openRelay(&console.files, source); err != nil {
		return nil, err
	}
	if console.files[2] == stderr || !console.shows(stderr) {
		console.stderr = stderr
	}
	return console, nil
}

// Ask is Present, and names the terminal as the approver.
func (c *Console) Ask(ctx context.Context, question approvals.Question, settle func(approvals.Reply) error) error {
	return c.Present(ctx, question, func(answer approvals.Answer) error { return settle(approvals.Reply{Answer: answer}.Via("terminal")) })
}

// Files returns the command's streams: the pty in place of each terminal, and
// pipes and files as they were. The caller does not close them.
func (c *Console) Files() (stdin, stdout, stderr *os.File) {
	return c.files[0], c.files[1], c.files[2]
}

// Notice writes line to standard error as printable text. On a terminal it waits
// while a question or a full-screen program is showing. It works after Close.
func (c *Console) Notice(line string) {
	line = printable.Line(line)
	if c.stderr == nil {
		c.showNotice(line)
		return
	}
	_, _ = c.stderr.WriteString(line + "\n")
}
