// Package caller is the side of exec, publish and stop that talks to a sandbox's owner. It loads in no time.
package caller

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/live"
)

// AnswerTime is how long an owner has for a reply that takes no work.
const AnswerTime = 10 * time.Second

// A Call is a connection to the owner of a sandbox.
type Call struct {
	*live.Conn
	Info live.Info
}

// Dial connects.
func Dial(registry live.Registry, info live.Info) (*Call, error) {
	conn, err := registry.Dial(info)
	return &Call{conn, info}, err
}

// Ask returns the one reply to a message. A refusal is an error.
func (c *Call) Ask(message live.Message) (reply live.Message, files []*os.File, err error) {
	_ = c.Send(message) // an owner that has hung up may have said why
	return c.Reply(AnswerTime)
}

// Reply is the second half of [Call.Ask].
func (c *Call) Reply(within time.Duration) (reply live.Message, files []*os.File, err error) {
	c.SetDeadline(time.Now().Add(within))
	defer c.SetDeadline(time.Time{})
	switch reply, files, err = c.Receive(); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the sandbox %s is suspended or still starting; its process is %d: %w", c.Info.Label(), c.Info.PID, os.ErrDeadlineExceeded)
	case err != nil:
		err = c.Lost(err)
	case reply.Done != nil && reply.Done.Error != "":
		err = errors.New(reply.Done.Error)
	}
	return reply, files, err
}

// Lost words a failure to send or receive.
func (c *Call) Lost(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf("the sandbox %s is gone, because its process has ended or was killed", c.Info.Label())
	}
	return fmt.Errorf("cannot hear from the sandbox %s: %w", c.Info.Label(), err)
}

// Discard gives the owner an output that a background process may still write to.
func (c *Call) Discard(output *os.File) {
	defer output.Close()
	_ = c.Send(live.Message{Discard: true}, output) // without an owner there is no such process
}
