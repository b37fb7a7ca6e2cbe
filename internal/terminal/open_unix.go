//go:build unix

package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// openRelay puts a new pty in place of each terminal among files. It returns noRelay if there is none.
func openRelay(files *[3]*os.File, source PtySource) (Relay, error) {
	var isTerminal [3]bool
	var screen *os.File
	// The last that is a terminal shows the output: stdin may be open for reading only.
	for _, i := range []int{0, 2, 1} {
		if _, err := getTermios(descriptor(files[i])); err == nil {
			isTerminal[i], screen = true, files[i]
		}
	}
	if screen == nil {
		return noRelay{}, nil
	}
	r := &relay{
		device:     device{screen: screen, keyboard: noFD, exclusive: isTerminal[0] && isTerminal[1]},
		feedsStdin: isTerminal[0], lineGrace: typeAheadGrace,
		master: noFD, slavePoll: noFD, source: source,
		deviceLock: make(chan struct{}, 1),
	}
	r.closing, r.markClosing = context.WithCancel(context.Background())
	if err := errors.Join(r.openKeyboard(files[0]), r.openPty()); err != nil {
		r.closeFiles()
		return nil, fmt.Errorf("cannot give the command a terminal of its own: %w", err)
	}
	for i := range files {
		if isTerminal[i] {
			files[i] = r.slave
		}
	}
	return r, nil
}

func (r *relay) openKeyboard(stdin *os.File) error {
	_, err := foregroundGroup(descriptor(r.device.screen))
	r.device.controlling = err == nil
	if r.device.controlling {
		if fd, err := openForPolling("/dev/tty"); err == nil {
			r.device.keyboard = fd
			return nil
		}
	}
	if !r.feedsStdin {
		return nil
	}
	r.device.keyboard, err = unix.FcntlInt(uintptr(descriptor(stdin)), unix.F_DUPFD_CLOEXEC, 0)
	return err
}

func openForPolling(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

func (r *relay) openPty() error {
	open := pty.Open
	if r.source != nil {
		open = r.source.OpenPty
	}
	master, slave, err := open()
	if err != nil {
		return err
	}
	defer master.Close()
	r.slave = slave
	if r.master, err = unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	if r.slavePoll, err = openForPolling(slave.Name()); err != nil {
		return err
	}
	if r.wakeReader, r.wakeWriter, err = os.Pipe(); err != nil {
		return err
	}
	if max(r.master, r.device.keyboard, descriptor(r.wakeReader)) >= selectLimit {
		return errors.New("too many files are open")
	}
	modes, err := r.device.modes()
	if err != nil {
		return err
	}
	if !isCooked(modes) && (!r.device.exclusive || !r.device.inForeground()) {
		// These are the passing modes of a pager or of the shell's prompt, not the user's.
		modes.Lflag |= cookedModes | unix.IEXTEN
		modes.Iflag = modes.Iflag&^unix.INLCR | unix.ICRNL
		modes.Oflag |= newlineMode
	}
	r.followSize()
	return errors.Join(unix.IoctlSetTermios(int(slave.Fd()), setModesRequest, modes), unix.SetNonblock(r.master, true))
}

// shows reports whether file is the terminal on which the relay writes.
func (r *relay) shows(file *os.File) bool {
	ours, err := r.device.screen.Stat()
	theirs, otherErr := file.Stat()
	return err == nil && otherErr == nil && os.SameFile(ours, theirs)
}

func (r *relay) Pty() *os.File { return r.slave }

func (r *relay) closeFiles() {
	if r.source != nil && r.master != noFD {
		r.source.ReturnPty(os.NewFile(uintptr(r.master), "pty"))
		r.master = noFD
	}
	r.hangUp()
	for _, fd := range []int{r.slavePoll, r.device.keyboard} {
		if fd != noFD {
			unix.Close(fd)
		}
	}
	for _, file := range []*os.File{r.slave, r.wakeReader, r.wakeWriter} {
		file.Close()
	}
}

// hangUp closes the master, which the command sees as its terminal going away.
func (r *relay) hangUp() {
	if r.master != noFD {
		unix.Close(r.master)
		r.master = noFD
	}
}
