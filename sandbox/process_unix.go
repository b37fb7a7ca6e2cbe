//go:build unix

package sandbox

import (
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

	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// launchTimeout is far above a launch on a busy machine, which takes milliseconds.
const launchTimeout = 10 * time.Second

// A process is init, or the bwrap around it, as the host sees it.
type process struct {
	pid     int
	control *os.File
	stderr  *os.File
	stopped chan struct{}
	// reading ends after init's last report, where one may say that a mount was lost.
	reading sync.WaitGroup

	done   chan struct{}
	status int // valid once done is closed
}

// spawn starts a program that is, or becomes, init. The extra files start at bridgeFD.
func spawn(argv []string, attributes *syscall.SysProcAttr, options Options, extra ...*os.File) (*process, error) {
	control, initControl, err := controlPair()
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

	terminal := options.Terminal
	if terminal == nil {
		terminal = initStderr // keeps the numbering
	}
	files := []*os.File{initStderr, initStderr, initStderr, initControl, options.Stdin, options.Stdout, options.Stderr, terminal}
	files = append(files, extra...)
	p := &process{
		control: control, stderr: stderr,
		stopped: make(chan struct{}, 1), done: make(chan struct{}),
	}
	started := make(chan error)
	go p.run(argv, files, attributes, started)
	if err = <-started; err == nil {
		return p, nil
	}
	p.closeFiles()
	return nil, err
}

func controlPair() (host, init *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	// A blocking file would take no deadline, and the launch would then say so.
	_ = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control"), nil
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
	defer close(p.done)
	_, status, err := waitFor(p.pid, 0)
	if p.status = exitStatus(status); err != nil {
		p.status = statusUnknown
	}
}

const statusUnknown = 125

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

// launch has init start the command, and returns once it runs.
func (p *process) launch(request launch, dropped func(Watch)) (gaps []Gap, err error) {
	// With no deadline: a timeout from here on could not say that the command has not run.
	if err := p.control.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	// If init has failed already, the write fails too, and the report says why.
	_ = sendRequest(p.control, &request)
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
		case got.kind == reportStarted:
			if len(request.Watched) == 0 {
				go p.readReports(nil, nil)
			} else {
				p.reading.Go(func() { p.readReports(request.Watched, dropped) })
			}
			return gaps, nil
		default:
			return nil, got
		}
	}
}

func (p *process) readReports(watched []Watch, dropped func(Watch)) {
	for told := map[int]bool{}; ; {
		got, err := readReport(p.control)
		if err != nil {
			return
		}
		switch index, err := strconv.Atoi(got.text); {
		case got.kind == reportStopped:
			select {
			case p.stopped <- struct{}{}:
			default:
			}
		case got.kind == reportDropped && err == nil && index >= 0 && index < len(watched) && !told[index] && dropped != nil:
			told[index] = true
			dropped(watched[index])
		}
	}
}

// abandon ends a launch that failed with cause, and returns the best account of why.
func (p *process) abandon(cause error) error {
	defer p.closeFiles()
	select {
	case <-p.done:
	default:
		_ = unix.Kill(-p.pid, unix.SIGKILL) // it may have ended by itself just now
		<-p.done
	}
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

func (p *process) signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if !ok {
		return fmt.Errorf("cannot send the signal %v", signal)
	}
	_, err := p.control.Write([]byte{byte(number)})
	return err
}

// kill closes only our half, since init may still have something to report.
func (p *process) kill() {
	if raw, err := p.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) }) // init may have gone
	}
}

func (p *process) wait() int {
	<-p.done
	p.reading.Wait()
	p.closeFiles()
	return p.status
}

// startPlain starts the command under an init that confines nothing itself.
func startPlain(prefix []string, plan Plan, options Options) (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	p, err := spawn([]string{self, plainInitArgument}, &syscall.SysProcAttr{}, options)
	if err != nil {
		return nil, err
	}
	_, err = p.launch(launch{Prefix: prefix, Command: plan.Command, Env: plan.Env, Dir: plan.Dir, HasTerminal: options.Terminal != nil}, nil)
	if err != nil {
		return nil, p.abandon(err)
	}
	return p, nil
}
