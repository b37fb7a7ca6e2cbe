//go:build unix

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// launchTimeout is far above a launch on a busy machine, which takes milliseconds.
const launchTimeout = 10 * time.Second

// killTimeout is how long init has to end the sandbox by itself.
const killTimeout = 2 * time.Second

// A process is init, or the bwrap around it, as the host sees it.
type process struct {
	pid     int
	control *os.File
	stderr  *os.File
	// reading ends after init's last report, where one may say that a mount was lost.
	reading sync.WaitGroup

	ended  context.Context
	status int // valid once it has ended
}

// spawn starts a program that is, or becomes, init. The extra files start at bridgeFD.
func spawn(argv []string, attributes *syscall.SysProcAttr, extra ...*os.File) (*process, error) {
	control, initControl, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	defer initControl.Close()
	stderr, initStderr, err := os.Pipe()
	if err != nil {
		control.Close()
		return nil, err
	}
	defer initStderr.Close()

	files := append([]*os.File{initStderr, initStderr, initStderr, initControl}, extra...)
	ended, markEnded := context.WithCancel(context.Background())
	p := &process{control: control, stderr: stderr, ended: ended}
	started := make(chan error)
	go func() {
		defer markEnded()
		p.run(argv, files, attributes, started)
	}()
	if err = <-started; err == nil {
		return p, nil
	}
	p.closeFiles()
	return nil, err
}

// run keeps its thread until the child ends, because the parent-death signal
// follows the thread that forked.
func (p *process) run(argv []string, files []*os.File, attributes *syscall.SysProcAttr, started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	// The command's variables travel in the launch: here, LD_PRELOAD would act outside the sandbox.
	p.pid, err = hosttrust.StartLauncher(argv, files, attributes)
	started <- err
	if err != nil {
		return
	}
	_, status, err := waitFor(p.pid, 0)
	if p.status = exitStatus(status); err != nil {
		p.status = statusUnknown
	}
}

const (
	statusUnknown = 125
	statusKilled  = 128 + int(unix.SIGKILL)
)

func waitFor(pid, flags int) (int, unix.WaitStatus, error) {
	for {
		var status unix.WaitStatus
		if child, err := unix.Wait4(pid, &status, flags, nil); !errors.Is(err, unix.EINTR) {
			return child, status, err
		}
	}
}

func exitStatus(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// awaitReady returns once init can start commands.
func (p *process) awaitReady(watched []Watch, dropped func(Watch)) (gaps []Gap, err error) {
	// Init is alive, and thousands of mounts on a busy machine may take any time.
	if err := p.control.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	for {
		got, err := readReport(p.control)
		switch {
		case err != nil:
			return nil, err
		case got.kind == reportSocketsGap:
			gaps = append(gaps, Gap{LayerSockets, got.text})
		case got.kind == reportDevicesGap:
			gaps = append(gaps, Gap{LayerDevices, got.text})
		case got.kind == reportRenamesGap:
			gaps = append(gaps, Gap{LayerRenames, got.text})
		case got.kind == reportNestingGap:
			gaps = append(gaps, Gap{LayerNesting, got.text})
		case got.kind == reportReady:
			if len(watched) > 0 {
				p.reading.Go(func() { p.readDrops(watched, dropped) })
			}
			return gaps, nil
		default:
			return nil, got
		}
	}
}

func (p *process) readDrops(watched []Watch, dropped func(Watch)) {
	for told := map[int]bool{}; ; {
		got, err := readReport(p.control)
		if err != nil {
			return
		}
		index, err := strconv.Atoi(got.text)
		if got.kind == reportDropped && err == nil && index >= 0 && index < len(watched) && !told[index] && dropped != nil {
			told[index] = true
			dropped(watched[index])
		}
	}
}

// abandon ends a launch that failed with cause, and returns the best account of why.
func (p *process) abandon(cause error) error {
	defer p.closeFiles()
	p.killLauncher()
	<-p.ended.Done()
	if _, told := errors.AsType[report](cause); told {
		return cause
	}
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		return fmt.Errorf("it did not start the sandbox within %v: %w", launchTimeout, os.ErrDeadlineExceeded)
	}
	// A stray child could hold the other ends open.
	const patience = 100 * time.Millisecond
	_ = p.control.SetDeadline(time.Now().Add(patience))
	if got, err := readReport(p.control); err == nil && got.kind == reportNotConfined {
		return got
	}
	_ = p.stderr.SetDeadline(time.Now().Add(patience))
	said, _ := io.ReadAll(io.LimitReader(p.stderr, maxReportText))
	if text := strings.Join(strings.Fields(string(said)), " "); text != "" {
		return errors.New(printable.Line(text))
	}
	return fmt.Errorf("it ended with status %d before the command started: %w", p.status, cause)
}

func (p *process) closeFiles() {
	p.control.Close()
	p.stderr.Close()
}

// kill closes only our half, since init may still have something to report.
func (p *process) kill() {
	fdpass.CloseWrite(p.control)
	timer := time.AfterFunc(killTimeout, p.killLauncher)
	context.AfterFunc(p.ended, func() { timer.Stop() })
}

func (p *process) killLauncher() {
	if p.ended.Err() == nil {
		_ = unix.Kill(-p.pid, unix.SIGKILL) // it may have ended by itself just now
	}
}

func (p *process) wait() int {
	<-p.ended.Done()
	p.reading.Wait()
	p.closeFiles()
	return p.status
}

// startPlain starts an init that confines nothing itself.
func startPlain() (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	p, err := spawn([]string{self, plainInitArgument}, &syscall.SysProcAttr{})
	if err != nil {
		return nil, err
	}
	if _, err = p.awaitReady(nil, nil); err != nil {
		return nil, p.abandon(err)
	}
	return p, nil
}
