package egressbox

import (
	"cmp"
	"context"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/output"
)

// streams joins one command to the caller's readers and writers.
type streams struct {
	box *Sandbox

	mu sync.Mutex
	// The ends of the pipes: the command's are closed as it starts, and ours once it has ended.
	theirs, ours []*os.File
	copied       []*os.File // those of ours that outputs read
	input        func() error
	outputs      []func() error
	// Each is closed once its copying has ended with the error beside it, and is nil before the start.
	inputDone, outputDone chan struct{}
	inputErr, outputErr   error
}

type direction bool

const toCommand, fromCommand direction = true, false

func (s *streams) pipe(way direction) (ours, theirs *os.File, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.box.track(s); err != nil {
		return nil, nil, err
	}
	if ours, theirs, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if way == toCommand {
		ours, theirs = theirs, ours
	}
	s.ours, s.theirs = append(s.ours, ours), append(s.theirs, theirs)
	return ours, theirs, nil
}

// connect gives the command a file for each stream.
func (s *streams) connect(command *launch.Command, stdin io.Reader, stdout, stderr io.Writer) (err error) {
	if command.Stdin, err = s.read(stdin); err != nil {
		return err
	}
	if command.Stdout, err = s.write(stdout); err != nil {
		return err
	}
	// One pipe keeps the order, and spares the writer concurrent calls.
	if stderr != nil && reflect.ValueOf(stderr).Comparable() && stderr == stdout {
		command.Stderr = command.Stdout
		return nil
	}
	command.Stderr, err = s.write(stderr)
	return err
}

func (s *streams) read(from io.Reader) (*os.File, error) {
	if file, isFile := from.(*os.File); isFile || from == nil {
		return file, nil
	}
	ours, theirs, err := s.pipe(toCommand)
	s.input = func() error {
		defer ours.Close()
		_, err := io.Copy(ours, from)
		if failure, ok := err.(*os.PathError); ok && failure.Op == "write" { //nolint:errorlint // only our pipe's own error is meant
			return nil // a command need not read all of its input
		}
		return err
	}
	return theirs, err
}

func (s *streams) write(to io.Writer) (*os.File, error) {
	if file, isFile := to.(*os.File); isFile || to == nil {
		return file, nil
	}
	ours, theirs, err := s.pipe(fromCommand)
	s.copied = append(s.copied, ours)
	s.outputs = append(s.outputs, func() error {
		isHeld, err := output.Copy(to, ours)
		if isHeld {
			s.release(ours)
			s.box.inner.Discard(ours)
		} else {
			ours.Close() // if the writer has failed, the command must not wait for it
		}
		return err
	})
	return theirs, err
}

// release leaves a pipe out of those that close closes.
func (s *streams) release(pipe *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ours = slices.DeleteFunc(s.ours, func(each *os.File) bool { return each == pipe })
}

// start begins to copy, once the command has its ends.
func (s *streams) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	fdpass.Close(s.theirs)
	run := func(result *error, copies ...func() error) chan struct{} {
		done := make(chan struct{})
		var group errgroup.Group
		for _, each := range copies {
			if each != nil {
				group.Go(each)
			}
		}
		go func() {
			defer close(done)
			*result = group.Wait()
		}()
		return done
	}
	s.inputDone, s.outputDone = run(&s.inputErr, s.input), run(&s.outputErr, s.outputs...)
}

// wait is for a command that has ended. Until ctx ends, its output may take any time.
func (s *streams) wait(ctx context.Context) error {
	for _, pipe := range s.copied {
		output.Ended(pipe)
	}
	select {
	case <-s.outputDone:
	case <-ctx.Done():
	case <-s.box.ctx.Done():
	}
	s.close()
	if !ends(s.outputDone) {
		return cmp.Or(context.Cause(ctx), context.Cause(s.box.ctx))
	}
	// A reader may block for ever, and the command no longer needs it.
	if s.outputErr == nil && ends(s.inputDone) {
		return s.inputErr
	}
	return s.outputErr
}

// close lets what a command has already written reach the caller, and closes every pipe.
func (s *streams) close() {
	s.mu.Lock()
	outputDone := s.outputDone
	s.mu.Unlock()
	if outputDone != nil {
		ends(outputDone)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fdpass.Close(s.theirs)
	fdpass.Close(s.ours)
	s.box.untrack(s)
}

func ends(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(patience):
		return false
	}
}
