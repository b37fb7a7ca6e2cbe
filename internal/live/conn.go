package live

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/fdpass"
	"github.com/egressbox/egressbox/internal/unixsock"
)

// A message is one byte, which is the version and carries any files, then a 32-bit length and that much JSON.
const (
	version    = 1
	maxMessage = 16 << 20 // a larger one ends the call
	maxFiles   = 3 + 64   // an exec's streams, and its extra descriptors
)

// A Conn is one call. Any goroutine may send, and one receives.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
}

// Dial connects to a sandbox's owner, which may be suspended.
func (r Registry) Dial(info Info) (*Conn, error) {
	socket, err := unixsock.Dial(r.path(info.ID, socketSuffix), os.Geteuid())
	if err != nil {
		return nil, fmt.Errorf("cannot reach the sandbox %s, which may just have ended: %w", info.Label(), err)
	}
	return &Conn{socket: socket}, nil
}

// PID returns the number of the process at the other end, or 0 if it has none here.
func (c *Conn) PID() int { return unixsock.PeerPID(c.socket) }

// Send leaves the files open.
func (c *Conn) Send(message Message, files ...*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	} else if len(body) > maxMessage {
		return errTooLong
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := fdpass.Send(c.socket, version, files...); err != nil {
		return err
	}
	_, err = c.socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

var errTooLong = fmt.Errorf("a message is over the limit of %d MiB", maxMessage>>20)

// Receive gives the caller files to close.
func (c *Conn) Receive() (message Message, files []*os.File, err error) {
	tag, files, err := fdpass.Receive(c.socket, maxFiles)
	if err == nil && tag != version {
		err = errors.New("the sandbox was started by another version of egressbox; use that one")
	}
	if err == nil {
		message, err = decode(c.socket)
	}
	if err != nil {
		fdpass.Close(files)
		return Message{}, nil, err
	}
	return message, files, nil
}

func decode(from io.Reader) (message Message, err error) {
	var head [4]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return message, err
	}
	length := binary.BigEndian.Uint32(head[:])
	if length > maxMessage {
		return message, errTooLong
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(from, body); err != nil {
		return message, err
	}
	err = json.Unmarshal(body, &message)
	return message, err
}

// SetDeadline bounds Receive.
func (c *Conn) SetDeadline(deadline time.Time) { _ = c.socket.SetReadDeadline(deadline) } // it fails only once closed

// Close ends the call.
func (c *Conn) Close() { c.socket.Close() }
