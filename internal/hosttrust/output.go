package hosttrust

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// outputGrace is how long a program's children may hold its output open after it exits.
// It also bounds our own reading of that output, on a machine that may be busy.
const outputGrace = 2 * time.Second

// A Command is a program whose output egressbox reads.
type Command struct {
	Words []string
	Stdin []byte
	// MaxOutput is the most that it may print, in bytes.
	MaxOutput int
	// Interactive lets it ask on the user's terminal, and leave an agent running.
	Interactive bool
}

// Output runs a command that passes [Host.Check], in the root folder, above which
// lies no project. When ctx ends it is killed, on Unix with its process group
// unless it shares the user's terminal. No error quotes what it printed.
func (h Host) Output(ctx context.Context, c Command) (stdout, stderr []byte, err error) {
	program, err := h.Check(c.Words)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out, complaints := &boundedBuffer{room: c.MaxOutput, onFull: stop}, &boundedBuffer{room: c.MaxOutput, onFull: func() {}}
	cmd := exec.CommandContext(ctx, program, c.Words[1:]...)
	cmd.Dir, cmd.WaitDelay = filepath.VolumeName(program)+separator, outputGrace
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), out, complaints
	var leftOut []string
	cmd.Env, leftOut = h.Variables(cmd.Dir, c.Words...)
	detach(cmd, c.Interactive)
	switch err = cmd.Run(); {
	case out.room < 0:
		err = fmt.Errorf("its output is longer than %d KiB", c.MaxOutput>>10)
	case errors.Is(err, exec.ErrWaitDelay) && c.Interactive:
		err = nil
	case errors.Is(err, exec.ErrWaitDelay):
		_ = cmd.Cancel()
		err = errors.New("it left a process behind that holds its output open")
	case err != nil && len(leftOut) > 0:
		err = fmt.Errorf("%w (%s)", err, DescribeLeftOut(leftOut))
	}
	return out.data, complaints.data, err
}

// DescribeLeftOut tells the user of the names from [Host.Variables].
func DescribeLeftOut(names []string) string {
	return "what leads where a sandbox can write was left out of " + strings.Join(names, ", ")
}

// A boundedBuffer drops what it has no room for.
type boundedBuffer struct {
	data   []byte
	room   int // negative once something was dropped
	onFull func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:max(0, min(b.room, len(p)))]...)
	if b.room -= len(p); b.room < 0 {
		b.onFull()
	}
	return len(p), nil
}
