package proxy

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// An upload is an HTTP/1 request's body. Closing it is left to the server,
// whose own Close would wait for the rest of it.
type upload struct {
	body     io.Reader
	finished atomic.Bool
}

func (u *upload) Read(space []byte) (int, error) {
	n, err := u.body.Read(space)
	if err == io.EOF {
		u.finished.Store(true)
	}
	return n, err
}

func (*upload) Close() error { return nil }

func (u *upload) isUnfinished() bool { return u != nil && !u.finished.Load() }

// A download is a response's body. It copies itself, because goproxy would hold
// back the parts of a stream, and pass off a body that was cut short as whole.
type download struct {
	io.ReadCloser
	client   http.ResponseWriter
	records  *recordWriter // may be nil
	isStream bool
}

type downloadBuffer = [64 << 10]byte

var downloadBuffers = sync.Pool{New: func() any { return new(downloadBuffer) }}

func (d *download) WriteTo(io.Writer) (int64, error) {
	buffer := downloadBuffers.Get().(*downloadBuffer)
	defer downloadBuffers.Put(buffer)
	if d.records != nil {
		d.records.setBatching(true)
		defer d.records.setBatching(false)
	}
	flusher := d.client.(http.Flusher)
	if d.isStream {
		flusher.Flush()
	}
	for total := int64(0); ; {
		n, err := d.Read(buffer[:])
		if _, err := d.client.Write(buffer[:n]); n > 0 && err != nil {
			panic(http.ErrAbortHandler)
		}
		total += int64(n)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a failure.
			return total, nil
		}
		flusher.Flush()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}
