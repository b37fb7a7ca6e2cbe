package runlink

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/egressbox/egressbox/approvals"
)

// stayLinked is the one goroutine that dials serve and writes to it.
func (c *Client) stayLinked(ctx context.Context) {
	defer close(c.done)
	for lastTry := false; ; {
		conn, err := c.connect()
		if err == nil {
			c.exchange(ctx, conn)
		}
		c.mu.Lock()
		if err != nil {
			c.batch = batch{} // the next serve counts its blocks from the log
		}
		c.results, c.linked = nil, false
		c.setConnected(false)
		c.mu.Unlock()
		if lastTry {
			return
		}
		select {
		case <-time.After(redialInterval):
		case <-c.redial:
		case <-c.closing:
			// A serve may have started since the last try.
			c.mu.Lock()
			lastTry = len(c.batch.decisions) > 0 && ctx.Err() == nil
			c.mu.Unlock()
			if !lastTry {
				return
			}
		}
	}
}

// exchange talks to one serve, until it goes away or the client is closed.
func (c *Client) exchange(ctx context.Context, conn duplexConn) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var workers sync.WaitGroup
	defer workers.Wait()
	defer conn.Close()
	hungUp := make(chan struct{})
	workers.Go(func() {
		defer close(hungUp)
		receive(conn, c.handle)
	})
	if c.askHub == nil {
		workers.Go(func() { c.keepProbing(hungUp) })
	}

	c.mu.Lock()
	c.linked = true
	c.batch.metered = c.batch.metered || c.connections != 0
	c.answersChanged = true
	c.mu.Unlock()
	out := bufio.NewWriter(graceWriter{conn, c})
	listed, remembered := map[string]bool{}, map[string]bool{}
	if send(out, append([]message{{Hello: &c.hello}}, c.takeMessages(listed, remembered)...)) != nil {
		return
	}
	for {
		last := c.awaitWork(hungUp)
		select {
		case <-hungUp:
			return
		default:
		}
		if send(out, c.takeMessages(listed, remembered)) != nil {
			return
		}
		if last {
			// Serve hangs up once it has counted everything.
			if conn.CloseWrite() == nil {
				select {
				case <-hungUp:
				case <-time.After(closeGrace):
				}
			}
			return
		}
	}
}

// A graceWriter gives up only once the run is ending and serve takes nothing.
// Our own slowness does not count against the grace.
type graceWriter struct {
	conn   duplexConn
	client *Client
}

func (w graceWriter) Write(data []byte) (written int, err error) {
	for {
		if err := w.conn.SetWriteDeadline(time.Now().Add(closeGrace)); err != nil {
			return written, err
		}
		n, err := w.conn.Write(data[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		select {
		case <-w.client.closing:
			if n == 0 {
				w.client.abort()
				return written, err
			}
		default:
		}
	}
}

// awaitWork returns when it is time to send, and reports whether for the last time.
func (c *Client) awaitWork(hungUp <-chan struct{}) (last bool) {
	routine := c.routine
	var due <-chan time.Time
	for {
		select {
		case <-routine:
			routine, due = nil, time.After(batchDelay)
		case <-due:
			return false
		case <-c.urgent:
			return false
		case <-hungUp:
			return false
		case <-c.closing:
			return true
		}
	}
}

func send(out *bufio.Writer, messages []message) error {
	encoder := json.NewEncoder(out)
	for i := range messages {
		if err := encoder.Encode(&messages[i]); err != nil {
			return err
		}
	}
	return out.Flush()
}

// takeMessages returns what serve has yet to hear. Questions are not queued but
// compared with those listed, so a stall cannot pile them up and a new serve gets them all.
func (c *Client) takeMessages(listed, remembered map[string]bool) (messages []message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.presence.probeDue {
		c.presence.probeDue = false
		messages = append(messages, message{Probe: true})
	}
	// These come first, so that whoever hears of an answer finds it listed.
	messages = append(messages, c.takeAnswers(remembered)...)
	taken := c.batch
	for i := range taken.outcomes {
		messages = append(messages, message{Outcome: &taken.outcomes[i]})
	}
	for id := range listed {
		if c.questions[id] == nil {
			delete(listed, id)
			messages = append(messages, message{Withdraw: id})
		}
	}
	for id, question := range c.questions {
		if !listed[id] {
			listed[id] = true
			messages = append(messages, message{Question: question.encoded})
		}
	}
	for _, settled := range c.results {
		messages = append(messages, message{Result: settled})
	}
	for i := range taken.decisions {
		messages = append(messages, message{Decision: &taken.decisions[i]})
	}
	for i := range taken.commands {
		messages = append(messages, message{Command: &taken.commands[i]})
	}
	if taken.metered {
		taken.usage.Connections = c.connections
		messages = append(messages, message{Usage: &taken.usage})
	}
	c.batch, c.results = batch{}, nil
	return messages
}

func (c *Client) handle(received message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case received.Connected != nil:
		c.setConnected(*received.Connected)
	case received.Answer != nil:
		c.settle(*received.Answer)
	case received.Revoke != nil:
		c.revoke(*received.Revoke)
	}
	return true
}

// setConnected needs c.mu.
func (c *Client) setConnected(connected bool) {
	c.presence = presence{connected: connected}
	c.markStateKnown()
}

// settle needs c.mu.
func (c *Client) settle(given answer) {
	question := c.questions[given.ID]
	c.carryOut(given.Serial, approvals.ErrSettled, func() error {
		if question == nil {
			return approvals.ErrSettled
		}
		return question.settle(approvals.Reply{Answer: given.Answer, Reason: given.Reason, Approver: given.Approver})
	})
}

// carryOut needs c.mu. It does what serve asked aside, since that may be slow, and replies with the result.
func (c *Client) carryOut(serial int, ifClosed error, work func() error) {
	reply := func(err error) {
		c.results, c.answersChanged = append(c.results, newResult(serial, err)), true
		wake(c.urgent)
	}
	if c.closed {
		reply(ifClosed)
		return
	}
	c.settling.Go(func() {
		err := work()
		c.mu.Lock()
		defer c.mu.Unlock()
		reply(err)
	})
}
