package proxy

import (
	"net"
	"sync"
	"time"
)

const (
	// fullRecord is the most text that one TLS record holds (RFC 8446, section 5.1).
	fullRecord = 16 << 10
	batchSize  = 8 * fullRecord
	batchDelay = time.Millisecond
)

var batches = sync.Pool{New: func() any { return new(make([]byte, 0, batchSize+2*fullRecord)) }}

// A recordWriter lies under the TLS of an intercepted client, which would spend a system call and a packet
// on each record. In an HTTP/1 download, a record waits up to batchDelay for those that follow.
// So a batch's failure may be returned only by the next Write.
type recordWriter struct {
	*client

	mu    sync.Mutex
	isOn  bool
	batch *[]byte // nil while nothing waits
	timer *time.Timer
	err   error // of a batch
}

func (w *recordWriter) NetConn() net.Conn { return w.client }

func (w *recordWriter) Write(record []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
		return 0, w.err
	case !w.isOn:
		return w.client.Write(record)
	case w.batch == nil:
		w.batch, w.timer = batches.Get().(*[]byte), time.AfterFunc(batchDelay, w.sendLate)
	}
	if *w.batch = append(*w.batch, record...); len(*w.batch) >= batchSize {
		w.send()
	}
	return len(record), w.err
}

// setBatching must be switched off before TLS closes, which gives a slow client only a few seconds.
func (w *recordWriter) setBatching(isOn bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isOn = isOn
	w.send()
}

func (w *recordWriter) sendLate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send()
}

func (w *recordWriter) send() {
	if w.batch == nil {
		return
	}
	w.timer.Stop()
	_, w.err = w.client.Write(*w.batch)
	*w.batch = (*w.batch)[:0]
	batches.Put(w.batch)
	w.batch = nil
}
