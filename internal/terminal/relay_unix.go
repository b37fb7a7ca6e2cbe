//go:build unix

package terminal

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is how often we look for what sends no event: a change of the pty's
	// modes, a reader on it, or a move to the foreground.
	tick = 50 * time.Millisecond
	// typeAheadGrace is how long whole lines are left for the shell if the command
	// is not seen to read. After it they are passed on, since one that waits in
	// poll(2) cannot be seen.
	typeAheadGrace = time.Second
	// echoTimeout is how long the next line waits for the pty to echo the last.
	echoTimeout = time.Second
	chunkBytes  = 32 << 10
	// maxDrainChunks is well above what a pty holds, and ends a drain against a live writer.
	maxDrainChunks    = 64
	maxPendingNotices = 200 // held while a full-screen program runs; more are dropped
)

// A relay joins the real terminal to the command's pty.
//
// While the command leaves the pty's modes alone, the real terminal edits lines
// and raises signals, and we pass those on. Once the command changes them, the
// real terminal is made raw and the pty does that work.
type relay struct {
	device     device
	feedsStdin bool          // the command's standard input is the pty
	lineGrace  time.Duration // typeAheadGrace, but for tests
	source     PtySource     // may be nil
	slave      *os.File
	slavePoll  int // the slave again, non-blocking

	wakeReader, wakeWriter *os.File
	// deviceLock is held for a question, a suspension or closing.
	deviceLock  chan struct{}
	closing     context.Context
	markClosing context.CancelFunc
	closeOnce   sync.Once
	workers     sync.WaitGroup
	// lastAsked is when a question last waited for a key. It needs deviceLock.
	lastAsked time.Time

	mu              sync.Mutex
	master          int       // noFD after a hang-up
	started         time.Time // zero until the command starts
	signals         chan os.Signal
	paused          bool // whoever holds deviceLock has the device, and uses it without mu
	interactive     bool // the command has shown that it is interactive
	wasInBackground bool
	yielded         bool // the job has stopped once since it went to the background
	screen          screenState
	input           []byte // typed, and not yet taken by the pty
	echo            []byte // what the pty will echo, though the real terminal already has
	echoDue         time.Time
	pendingNotices  []string
	droppedNotices  int
	buffer          []byte
	tail            []byte // of the output
}

func (r *relay) Start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.started = time.Now()
	r.buffer = make([]byte, chunkBytes)
	r.watchSignals()
	r.followSize()
	r.workers.Go(r.run)
}

func (r *relay) run() {
	wake := descriptor(r.wakeReader)
	var wakeUps [64]byte
	for !r.isClosing() {
		timeout, toWrite, master, keyboard := r.step()
		if waitReady(timeout, toWrite, master, keyboard, wake) {
			_, _ = unix.Read(wake, wakeUps[:])
		}
	}
}

func (r *relay) wake() { _, _ = unix.Write(descriptor(r.wakeWriter), []byte{0}) }

func (r *relay) isClosing() bool { return r.closing.Err() != nil }

// step moves what is ready, and returns what to wait for next.
func (r *relay) step() (timeout time.Duration, toWrite, master, keyboard int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.device.modes(); err != nil {
		r.hangUp()
	}
	if r.paused || r.master == noFD {
		return time.Hour, noFD, noFD, noFD
	}
	if !r.relayOutput() {
		r.followModes()
	}
	timeout, toWrite, keyboard = tick, noFD, noFD
	if r.relayInput() {
		keyboard = r.device.keyboard
	}
	if len(r.input) > 0 {
		toWrite = r.master
	}
	if r.interactive && r.device.raw.Load() {
		timeout = time.Hour
	}
	return timeout, toWrite, r.master, keyboard
}

// followModes takes the keyboard if the command wants it. In a pipeline it also gives it back.
func (r *relay) followModes() {
	modes, err := getTermios(r.master)
	if err != nil {
		return
	}
	if inBackground := !r.device.inForeground(); inBackground != r.wasInBackground {
		r.wasInBackground, r.yielded = inBackground, false
		r.followSize() // a job in the background hears of no resize
	}
	wanted := r.interactive || !isCooked(modes)
	if r.device.exclusive {
		wanted = wanted || hasBlockedReader(r.slavePoll)
		r.interactive = wanted
	}
	if wanted && r.device.available() {
		_ = r.device.makeRaw(mapsNewlines(modes))
	} else {
		r.device.restore()
	}
}

func (r *relay) followSize() { _ = unix.IoctlSetWinsize(r.master, unix.TIOCSWINSZ, r.device.size()) }

// relayOutput shows one chunk of the command's output, and reports whether there was one.
func (r *relay) relayOutput() bool {
	if r.master == noFD || r.started.IsZero() {
		return false
	}
	n, err := unix.Read(r.master, r.buffer)
	if n <= 0 {
		if err != unix.EAGAIN && err != unix.EINTR {
			r.hangUp()
		}
		return false
	}
	// Modes first: the output may be a password prompt, or a query that the terminal answers.
	r.followModes()
	r.yieldToShell()
	output := r.buffer[:n]
	r.screen.observe(output)
	r.tail = append(r.tail, output[max(0, n-tailSize):]...)
	r.tail = r.tail[max(0, len(r.tail)-tailSize):]
	if len(r.echo) > 0 {
		output, r.echo = bytes.Replace(output, r.echo, nil, 1), nil
	}
	r.device.write(output)
	r.flushNotices()
	return true
}

// tailSize holds an error and the stack trace after it.
const tailSize = 4096

func (r *relay) LastOutput() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.paused {
		r.drainOutput()
	}
	return string(r.tail)
}

func (r *relay) drainOutput() {
	for i := 0; i < maxDrainChunks && r.relayOutput(); i++ {
	}
}

// relayInput passes on what has been typed, and reports whether more is wanted.
func (r *relay) relayInput() bool {
	raw := r.device.raw.Load()
	wanted := raw || r.wantsLines()
	if wanted && len(r.input) == 0 && len(r.echo) == 0 {
		if typed, ok := r.device.read(r.buffer); ok && raw {
			r.input = append(r.input, typed...)
		} else if ok {
			r.queueLine(typed)
		}
	} else if raw || time.Now().After(r.echoDue) {
		r.echo = nil
	}
	if len(r.input) > 0 {
		n, _ := unix.Write(r.master, r.input)
		r.input = r.input[max(n, 0):]
	}
	return wanted && len(r.input) == 0 && len(r.echo) == 0
}

func (r *relay) wantsLines() bool {
	return r.device.available() &&
		(hasBlockedReader(r.slavePoll) || r.feedsStdin && time.Since(r.started) > r.lineGrace)
}

// queueLine passes on a line that the real terminal has edited and echoed.
func (r *relay) queueLine(line []byte) {
	r.input = append(r.input, line...)
	r.echo = bytes.ReplaceAll(line, []byte("\n"), []byte("\r\n"))
	r.echoDue = time.Now().Add(echoTimeout)
	if modes, err := getTermios(r.master); err == nil && !bytes.HasSuffix(line, []byte("\n")) {
		r.input = append(r.input, modes.Cc[unix.VEOF])
	}
}

func (r *relay) showNotice(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.paused {
		r.drainOutput() // what the command wrote earlier comes first
	}
	if len(r.pendingNotices) < maxPendingNotices {
		r.pendingNotices = append(r.pendingNotices, line)
	} else {
		r.droppedNotices++
	}
	r.flushNotices()
}

func (r *relay) flushNotices() {
	if len(r.pendingNotices) == 0 || r.paused || r.screen.isAlternate() || r.screen.isMidSequence() {
		return
	}
	text := r.screen.freshLine()
	for _, line := range r.pendingNotices {
		text += line + "\r\n"
	}
	if r.droppedNotices > 0 {
		text += fmt.Sprintf("egressbox: %d more notices are not shown; see `egressbox log`\r\n", r.droppedNotices)
	}
	r.pendingNotices, r.droppedNotices = nil, 0
	r.device.print(text)
}

// pause hands the device to the holder of deviceLock, with the command's output shown so far.
func (r *relay) pause() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drainOutput()
	r.paused = true
}

func (r *relay) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paused = false
	r.device.applied = unix.Termios{} // a shell may have set its own modes meanwhile
	if r.started.IsZero() || r.master == noFD {
		r.device.restore()
	} else {
		r.followModes()
	}
	r.flushNotices()
	r.wake()
}

func (r *relay) Close() {
	r.closeOnce.Do(func() {
		r.markClosing()
		r.deviceLock <- struct{}{} // for good
		r.wake()
		r.workers.Wait()

		r.mu.Lock()
		defer r.mu.Unlock()
		r.drainOutput()
		r.device.print(r.screen.undo())
		r.screen = screenState{midLine: r.screen.midLine}
		r.device.restore()
		r.flushNotices()
		r.closeFiles()
	})
}
