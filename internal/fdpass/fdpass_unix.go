//go:build unix

package fdpass

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pair returns two joined sockets, which take deadlines and hold no thread while they wait.
func Pair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	for _, fd := range fds {
		unix.CloseOnExec(fd)
		_ = unix.SetNonblock(fd, true) // otherwise the first deadline says so
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// Send writes one byte that carries the files. Those that Go had made non-blocking are blocking afterwards.
func Send(conn syscall.Conn, tag byte, files ...*os.File) error {
	defer runtime.KeepAlive(files)
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // a bare errno
			err = unix.Sendmsg(int(fd), []byte{tag}, rights, nil, 0)
		}
		return err != unix.EAGAIN //nolint:errorlint // the same
	})
	return cmp.Or(waitErr, os.NewSyscallError("sendmsg", err))
}

// ErrCutShort comes with the tag of a message whose files did not all fit.
var ErrCutShort = errors.New("not all files arrived; is the limit on open files (ulimit -n) used up?")

// Receive reads what one Send wrote, with at most limit files.
func Receive(conn syscall.Conn, limit int) (tag byte, files []*os.File, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	data, control := make([]byte, 1), make([]byte, unix.CmsgSpace(limit*binary.Size(int32(0))))
	var length, controlLength, flags int
	waitErr := raw.Read(func(fd uintptr) bool {
		// macOS cannot mark them as they arrive, so no fork may come between.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // a bare errno
			length, controlLength, flags, _, err = unix.Recvmsg(int(fd), data, control, receiveFlags)
		}
		if err == nil {
			files = filesIn(control[:controlLength])
		}
		return err != unix.EAGAIN //nolint:errorlint // the same
	})
	switch {
	case waitErr != nil || err != nil:
		return 0, nil, cmp.Or(waitErr, os.NewSyscallError("recvmsg", err))
	case length == 0:
		return 0, nil, io.EOF
	case flags&unix.MSG_CTRUNC != 0 || len(files) > limit:
		Close(files)
		return data[0], nil, ErrCutShort
	}
	return data[0], files, nil
}

func filesIn(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			unix.CloseOnExec(fd)
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// CloseWrite ends what conn sends, and leaves it open for the reply.
func CloseWrite(conn syscall.Conn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) }) // the peer may have gone
	}
}
