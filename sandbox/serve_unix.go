//go:build unix

package sandbox

import (
	"bufio"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/fdpass"
)

// A server is init once the sandbox is built. All its state belongs to the goroutine
// of [server.run], which is the one whose thread has dropped its capabilities.
type server struct {
	watch *mountWatch // nil if nothing is watched
	// work takes what other goroutines want done.
	work     chan func()
	forked   chan struct{}
	children map[int]*job
	// groups are the commands' process groups that have members, where there is no namespace to end them all.
	groups  map[int]bool
	pruning bool
	// resume is set while the main command has the whole sandbox suspended. Stops of the others wait in paused.
	resume func()
	paused []*job

	// main is set once the main command has ended by itself.
	main   *job
	isOver bool
	status int
}

// ignoredChowns counts, in init, the changes of owner that were said to have succeeded.
var ignoredChowns atomic.Uint64

// A job is one command.
type job struct {
	host   *os.File
	mark   uint64
	isMain bool
	// isOrphan says that no shell or session leader stands above its group, so the kernel would ignore SIGTSTP.
	isOrphan bool
	pid      int // 0 until it is known
	// chownsBefore is ignoredChowns as it started.
	chownsBefore uint64
	// isEnding is set once its end is seen to: it has exited, or is being killed.
	isEnding bool
}

// run returns when the host goes away, however that happens, or the main command ends.
func (s *server) run(control *os.File) int {
	s.work, s.forked, s.children, s.groups = make(chan func()), make(chan struct{}, 1), map[int]*job{}, map[int]bool{}
	var lost <-chan struct{}
	if s.watch != nil {
		lost = s.watch.start(control)
	}
	go s.accept(control)
	go s.reap()
	for !s.isOver {
		select {
		case do := <-s.work:
			if isClosed(lost) { // or a command could start, and read what the mask had hidden
				s.end(statusKilled)
			} else {
				do()
			}
		case <-lost:
			s.end(statusKilled)
		}
	}
	wasAlone := killAll()
	for group := range s.groups {
		_ = unix.Kill(-group, unix.SIGKILL) // it is usually empty
	}
	if s.watch != nil && s.watch.finish() {
		return statusKilled
	}
	// The host can clean up while the kernel takes the sandbox down, unless it has yet to hear of a mount.
	if wasAlone && s.main != nil && (s.watch == nil || s.watch.hasLostNone()) {
		_ = report{reportExited, strconv.Itoa(s.status)}.send(s.main.host) // it also gets our own status
	}
	return s.status
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (s *server) end(status int) { s.isOver, s.status = true, status }

func (s *server) accept(control *os.File) {
	const least, most = 1 + streams, 2 + streams + maxExtraFiles // the job's socket, and a launch's files
	for {
		_, files, err := fdpass.Receive(control, most)
		if err != nil || len(files) < least {
			s.work <- func() { s.end(statusKilled) }
			return
		}
		var request launch
		signals := bufio.NewReader(files[0])
		if receiveRequest(signals, &request) != nil {
			fdpass.Close(files)
			continue
		}
		s.work <- func() { s.start(request, files[0], signals, files[1:]) }
	}
}

func (s *server) start(request launch, host *os.File, signals *bufio.Reader, files []*os.File) {
	defer fdpass.Close(files)
	hasTerminal := len(files) > request.terminalIndex()
	j := &job{host: host, isMain: request.IsMain, isOrphan: !request.IsMain && !hasTerminal, chownsBefore: ignoredChowns.Load()}
	if !j.isMain {
		// With one, every wait in the kernel would hold the other commands up.
		runtime.GOMAXPROCS(4)
	}
	var unmark func()
	j.mark, unmark = markChildren(request.Mark)
	defer unmark()
	defer wake(s.forked)
	if hasTerminal && !j.isMain {
		leader, err := startLeader(files)
		if err != nil {
			s.hear(j, reportOf(err))
			return
		}
		go s.followLeader(j, leader, request)
	} else {
		pid, err := startCommand(request, files, j.isOrphan)
		if err != nil {
			s.hear(j, reportOf(err))
			return
		}
		s.children[pid] = j
		s.hear(j, report{reportStarted, strconv.Itoa(pid)})
	}
	go func() {
		for {
			number, err := signals.ReadByte()
			if err != nil {
				s.work <- func() { s.kill(j) }
				return
			}
			s.work <- func() { s.signal(j, syscall.Signal(number)) }
		}
	}()
}

// reap collects orphans too.
func (s *server) reap() {
	for {
		child, status, err := waitFor(-1, unix.WUNTRACED)
		if errors.Is(err, unix.ECHILD) {
			<-s.forked
			continue
		}
		s.work <- func() {
			switch j := s.children[child]; {
			case err != nil:
				s.end(statusUnknown)
			case j != nil:
				change := changeOf(status)
				if change.kind == reportExited {
					delete(s.children, child)
				}
				s.hear(j, change)
			}
		}
		runtime.Gosched() // or the next wait would hold the only processor
	}
}

func changeOf(status unix.WaitStatus) report {
	if status.Exited() || status.Signaled() {
		return report{reportExited, strconv.Itoa(exitStatus(status))}
	}
	return report{kind: reportStopped}
}

// hear passes news of a command on to the host. If that has gone, the job's reader ends the job.
func (s *server) hear(j *job, news report) {
	number, _ := strconv.Atoi(news.text)
	if news.kind == reportExited && ignoredChowns.Load() != j.chownsBefore {
		_ = report{kind: reportChownIgnored}.send(j.host)
	}
	switch {
	case news.kind == reportStarted:
		if j.pid = number; os.Getpid() != 1 {
			s.groups[j.pid] = true
		}
		_ = news.send(j.host)
	case j.isEnding:
	case news.kind == reportStopped && s.resume != nil && !j.isMain:
		if !slices.Contains(s.paused, j) {
			s.paused = append(s.paused, j)
		}
	case news.kind == reportStopped:
		// A suspension that is over must not stop the exec of a command that it paused.
		if j.isMain || os.Getpid() != 1 || isStopped(j.pid) {
			_ = news.send(j.host)
		}
	case news.kind == reportExited && j.isMain:
		s.main = j
		s.end(number)
	case news.kind == reportExited && s.watch != nil && s.watch.hasLostEssential():
		s.end(statusKilled) // the command may have been quicker than the watch
	default:
		j.isEnding = true
		_ = news.send(j.host)
		j.host.Close()
		s.prune()
	}
}

func (s *server) kill(j *job) {
	switch {
	case j.isEnding:
	case j.isMain:
		s.end(statusKilled)
	default:
		j.isEnding = true
		pid := j.pid
		go func() {
			defer j.host.Close()
			if j.mark != 0 {
				killMarked(j.mark)
			} else if pid != 0 {
				_ = unix.Kill(-pid, unix.SIGKILL) // it may have ended just now
			}
			s.work <- s.prune
		}()
	}
}

// prune forgets the groups that have emptied, before their numbers can be given to others.
func (s *server) prune() {
	for group := range s.groups {
		if unix.Kill(-group, 0) != nil {
			delete(s.groups, group)
		}
	}
	if len(s.groups) > 0 && !s.pruning {
		s.pruning = true
		time.AfterFunc(time.Second, func() { s.work <- func() { s.pruning = false; s.prune() } })
	}
}

var groupSignals = []syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGTSTP, unix.SIGSTOP, unix.SIGCONT, unix.SIGWINCH}

// signal ignores failures, which mean that the command has just ended.
func (s *server) signal(j *job, signal syscall.Signal) {
	if signal == unix.SIGCONT && j.isMain && s.resume != nil {
		s.resume()
		paused := s.paused
		s.resume, s.paused = nil, nil
		for _, other := range paused {
			s.hear(other, report{kind: reportStopped})
		}
	}
	switch {
	case j.isEnding || j.pid == 0:
	case signal == unix.SIGSTOP && j.isMain && os.Getpid() == 1 && s.resume == nil:
		s.resume = suspendAll()
	case signal == unix.SIGTSTP && j.isOrphan:
		s.signal(j, unix.SIGSTOP)
	case !slices.Contains(groupSignals, signal) || unix.Kill(-j.pid, signal) != nil:
		_ = unix.Kill(j.pid, signal)
	}
}
