//go:build unix

package terminal

import (
	"bytes"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	noFD = -1
	// selectLimit is FD_SETSIZE. macOS cannot poll(2) a terminal, so select(2) it is.
	selectLimit = 1024
	cookedModes = unix.ICANON | unix.ECHO | unix.ISIG
	newlineMode = unix.OPOST | unix.ONLCR
)

// A device is the user's real terminal.
type device struct {
	screen *os.File
	// keyboard is noFD if the terminal cannot be read. For the controlling
	// terminal it is opened afresh: O_NONBLOCK must not reach the shell's descriptor.
	keyboard    int
	controlling bool
	// exclusive is set if both input and output are the terminal, so that there
	// is no pipeline whose other programs might want it.
	exclusive bool

	// raw is set while the modes are ours, and saved then has the user's.
	raw            atomic.Bool
	saved, applied unix.Termios
}

func getTermios(fd int) (*unix.Termios, error) { return unix.IoctlGetTermios(fd, getModesRequest) }

func isCooked(modes *unix.Termios) bool { return modes.Lflag&cookedModes == cookedModes }

func mapsNewlines(modes *unix.Termios) bool { return modes.Oflag&newlineMode == newlineMode }

// descriptor is File.Fd, but leaves the file's blocking mode alone.
func descriptor(file *os.File) int {
	fd := noFD
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(raw uintptr) { fd = int(raw) })
	}
	return fd
}

func (d *device) modes() (*unix.Termios, error) { return getTermios(descriptor(d.screen)) }

func (d *device) size() *unix.Winsize {
	size, err := unix.IoctlGetWinsize(descriptor(d.screen), unix.TIOCGWINSZ)
	if err != nil {
		return &unix.Winsize{}
	}
	return size
}

// inForeground reports whether the terminal can be read and set without a stop signal.
func (d *device) inForeground() bool {
	if !d.controlling {
		return d.keyboard != noFD
	}
	group, err := foregroundGroup(descriptor(d.screen))
	return err == nil && group == unix.Getpgrp()
}

func foregroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return int(int32(group)), err
}

// available reports whether the keyboard is ours to take. Modes that somebody
// else has changed mean a pager, a password prompt or a full-screen parent.
func (d *device) available() bool {
	modes, err := d.modes()
	return err == nil && d.keyboard != noFD && d.inForeground() && (d.exclusive || d.raw.Load() || isCooked(modes))
}

// makeRaw takes the keyboard. With keepNewlineMapping, other programs' lines still begin at the margin.
func (d *device) makeRaw(keepNewlineMapping bool) error {
	if !d.raw.Load() {
		modes, err := d.modes()
		if err != nil {
			return err
		}
		d.saved, d.applied = *modes, unix.Termios{}
	}
	modes := d.saved
	modes.Iflag &^= unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	modes.Lflag &^= cookedModes | unix.ECHONL | unix.IEXTEN
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
	if !keepNewlineMapping {
		modes.Oflag &^= unix.OPOST
	}
	if modes == d.applied {
		return nil
	}
	d.applied = modes
	d.raw.Store(true)
	return unix.IoctlSetTermios(descriptor(d.screen), setModesRequest, &modes)
}

// restore gives the keyboard back. In the background the shell has taken it already.
func (d *device) restore() {
	if d.raw.Load() && d.inForeground() {
		_ = unix.IoctlSetTermios(descriptor(d.screen), setModesRequest, &d.saved)
	}
	d.raw.Store(false)
}

// write shows text whose lines end in CR LF. A terminal that has gone takes nothing.
func (d *device) write(text []byte) {
	if len(text) == 0 {
		return
	}
	if modes, err := d.modes(); err == nil && mapsNewlines(modes) {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	for fd := descriptor(d.screen); len(text) > 0; {
		switch n, err := unix.Write(fd, text); err {
		case nil:
			text = text[n:]
		case unix.EINTR:
		case unix.EAGAIN: // another program has made the shared descriptor non-blocking
			waitReady(tick, fd)
		default:
			return
		}
	}
}

func (d *device) print(text string) { d.write([]byte(text)) }

// read returns what has been typed, without waiting. An empty read that is ok is Ctrl-D.
func (d *device) read(buffer []byte) (typed []byte, ok bool) {
	if !waitReady(0, noFD, d.keyboard) || !d.inForeground() {
		return nil, false
	}
	n, err := unix.Read(d.keyboard, buffer)
	return buffer[:max(n, 0)], err == nil
}

// waitReady reports whether toWrite or one of toRead became ready in time. It skips noFD.
func waitReady(timeout time.Duration, toWrite int, toRead ...int) bool {
	var readable, writable unix.FdSet
	highest := noFD
	add := func(set *unix.FdSet, fd int) {
		if fd != noFD && fd < selectLimit {
			set.Set(fd)
			highest = max(highest, fd)
		}
	}
	add(&writable, toWrite)
	for _, fd := range toRead {
		add(&readable, fd)
	}
	limit := unix.NsecToTimeval(timeout.Nanoseconds())
	n, err := unix.Select(highest+1, &readable, &writable, nil, &limit)
	return err == nil && n > 0
}
