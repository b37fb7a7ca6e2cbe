package caller

import (
	"io/fs"
	"os"
	"sync"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/output"
)

// outputs stand between an exec's command and a caller that reads until the end, as $(…) does.
// Given that pipe itself, a server that the command left running would keep it open.
type outputs struct {
	// stdout and stderr are the command's.
	stdout, stderr *os.File
	// ours are read into the destinations, and theirs are their other ends.
	ours, theirs, destinations []*os.File

	copying sync.WaitGroup
	mu      sync.Mutex
	held    []*os.File
}

func newOutputs(stdout, stderr *os.File) (_ *outputs, err error) {
	o := &outputs{}
	if o.stdout, err = o.before(stdout); err != nil {
		return nil, err
	}
	first, _ := stdout.Stat()
	if second, _ := stderr.Stat(); o.stdout != stdout && os.SameFile(first, second) {
		o.stderr = o.stdout // one pipe keeps the order
		return o, nil
	}
	o.stderr, err = o.before(stderr)
	return o, err
}

// before returns a pipe that leads to the stream, or the stream itself if nobody waits for its end.
func (o *outputs) before(stream *os.File) (*os.File, error) {
	if info, err := stream.Stat(); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return stream, err
	}
	ours, theirs, err := os.Pipe()
	o.ours, o.theirs, o.destinations = append(o.ours, ours), append(o.theirs, theirs), append(o.destinations, stream)
	return theirs, err
}

// start is for once the owner has the command's ends.
func (o *outputs) start() {
	fdpass.Close(o.theirs)
	for i, pipe := range o.ours {
		o.copying.Go(func() {
			// If our reader has gone, the command learns that as it would have anyway.
			if isHeld, _ := output.Copy(o.destinations[i], pipe); !isHeld {
				pipe.Close()
				return
			}
			o.mu.Lock()
			defer o.mu.Unlock()
			o.held = append(o.held, pipe)
		})
	}
}

// finish is for once the command has ended. After its last byte, the result has the pipes that others still hold.
func (o *outputs) finish() <-chan []*os.File {
	for _, pipe := range o.ours {
		output.Ended(pipe)
	}
	result := make(chan []*os.File, 1)
	go func() {
		o.copying.Wait()
		result <- o.held
	}()
	return result
}
