// Package gatehook joins a coding agent's hook, inside a sandbox, to the command gate outside.
// It is a guard rail: nothing makes a command call it.
package gatehook

import (
	"context"
	_ "embed"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// The variables by which a hook finds this program and the gate.
const (
	ProgramVariable = "EGRESSBOX_GATE"
	SocketVariable  = "EGRESSBOX_GATE_SOCKET"
)

// SocketName is that of the gate's socket in its folder.
const SocketName = "egressbox-gate.sock"

// OpencodePlugin is opencode's form of a hook.
//
//go:embed opencode.js
var OpencodePlugin []byte

const (
	argument = "--egressbox-gate-hook"
	// ShellCommand is the same for every run, since the runs of a project share the agent's settings.
	// Agents take status 2 for a refusal, and go ahead after any other failure.
	ShellCommand = `"$` + ProgramVariable + `" ` + argument + ` || exit 2`
	// AfterCommand takes the name of the agent's event. It tells the model what was blocked, which curl and git do not print.
	AfterCommand = `"$` + ProgramVariable + `" ` + argument + ` `
	// askForBlocks is sent in place of an event.
	askForBlocks = "blocks"

	allowed      = "allow"
	maxEventSize = 4 << 20 // of what one hook sends
	maxCalls     = 64      // hooks served at once
	sendTimeout  = 30 * time.Second
)

// A Gate answers hooks.
type Gate struct {
	// Judge returns an error unless the shell string may run.
	Judge func(ctx context.Context, script string) error
	// Blocks words those since it was last called.
	Blocks func() string
}

// Serve returns when ctx ends.
func (g Gate) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var calls sync.WaitGroup
	defer calls.Wait()
	for room := make(chan struct{}, maxCalls); ; {
		room <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			listener.Close() // so that a hook fails, and does not wait until the agent gives it up
			return
		}
		calls.Go(func() {
			defer func() { <-room }()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			_ = conn.SetReadDeadline(time.Now().Add(sendTimeout))
			_, _ = io.WriteString(conn, g.answer(ctx, conn)) // a hook that gets none refuses
		})
	}
}

func (g Gate) answer(ctx context.Context, stream io.Reader) string {
	var event struct {
		Tool  string `json:"tool_name"`
		Input struct {
			Command *string `json:"command"`
		} `json:"tool_input"`
	}
	content, err := fsutil.ReadAtMost(stream, 0, maxEventSize)
	if string(content) == askForBlocks {
		return g.Blocks()
	} else if err == nil {
		err = json.Unmarshal(content, &event)
	}
	switch {
	case err != nil:
		return "the command was not run: the gate cannot read the agent's event: " + err.Error()
	case event.Input.Command == nil && event.Tool == "Monitor": // Claude Code's can also watch a socket
	case event.Input.Command == nil:
		return "the command was not run: the agent's event names no command"
	default:
		if err := g.Judge(ctx, *event.Input.Command); err != nil {
			return err.Error()
		}
	}
	return allowed
}
