//go:build unix

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/fdpass"
)

// A Process is a command that has started.
type Process struct {
	init    *os.File // this command's own socket to init
	stopped chan struct{}
	done    chan struct{}
	// These are valid once done is closed.
	status       int
	chownIgnored bool
}

var errEnded = errors.New("the sandbox has ended")

// start has init start the command, and returns once it runs.
func (p *process) start(prefix []string, command Command) (*Process, error) {
	ours, theirs, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	files := []*os.File{theirs, command.Stdin, command.Stdout, command.Stderr}
	request := launch{Prefix: prefix, Command: command.Args, Env: command.Env, Dir: command.Dir, Mark: command.Mark, IsMain: command.IsMain}
	for i, file := range command.ExtraFiles {
		if file != nil {
			files, request.Extra = append(files, file), append(request.Extra, uint64(streams+i))
		}
	}
	if command.Terminal != nil {
		files = append(files, command.Terminal)
	}
	if !command.IsMain {
		// Another command can stop this one before it is executed, which holds up init and its watch.
		defer p.killIfStalled()()
	}
	var got report
	if err = fdpass.Send(p.control, 0, files...); err == nil {
		// macOS can lose a socket that is closed on its way, so it is held until init answers or ends.
		defer context.AfterFunc(p.ended, func() { theirs.Close() })()
		// If init has refused already, the write fails, and the report says why.
		_ = sendRequest(ours, &request)
		if got, err = readReport(ours); err != nil {
			err = errEnded
		} else if got.kind != reportStarted {
			err = got
		}
	} else if errors.Is(err, syscall.EPIPE) || p.ended.Err() != nil {
		err = errEnded
	}
	if err != nil {
		ours.Close()
		return nil, err
	}
	started := &Process{init: ours, stopped: make(chan struct{}, 1), done: make(chan struct{}), status: statusKilled}
	go func() {
		defer close(started.done)
		if !started.readReports() && command.IsMain {
			started.status = p.wait()
		}
	}()
	return started, nil
}

// killIfStalled counts ticks, so that time in which this process was suspended does not count.
func (p *process) killIfStalled() (stop func()) {
	const tick = time.Second
	ctx, stop := context.WithCancel(p.ended)
	time.AfterFunc(tick, func() {
		for range launchTimeout / tick {
			select {
			case <-ctx.Done():
				return
			case <-time.After(tick):
			}
		}
		p.kill()
	})
	return stop
}

func (p *Process) readReports() (toldStatus bool) {
	defer p.init.Close()
	for {
		switch got, err := readReport(p.init); {
		case err != nil:
			return false
		case got.kind == reportStopped:
			wake(p.stopped)
		case got.kind == reportChownIgnored:
			p.chownIgnored = true
		case got.kind == reportExited:
			if status, err := strconv.ParseUint(got.text, 10, 8); err == nil {
				p.status = int(status)
			}
			return true
		}
	}
}

func wake(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

func (p *Process) signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if !ok {
		return fmt.Errorf("cannot send the signal %v", signal)
	}
	_, err := p.init.Write([]byte{byte(number)})
	return err
}

func (p *Process) kill() { fdpass.CloseWrite(p.init) }
