package egressbox

import (
	"io"
	"log"
	"runtime"
	"strings"
)

// muteTransports keeps a server from writing to the standard logger. An
// http.Transport logs stray bytes and HTTP/2 faults there, and takes no logger of
// its own, so the logger's writer gets a filter that passes every other line. Call
// it for each command, since the program may have set another writer.
func muteTransports() {
	writer := log.Writer()
	if _, isMuted := writer.(transportFilter); !isMuted && writer != io.Discard {
		log.SetOutput(transportFilter{writer})
	}
}

type transportFilter struct{ next io.Writer }

// Write goes by the caller, because the text is the server's to choose.
func (f transportFilter) Write(line []byte) (int, error) {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "log.") {
		frame, more = frames.Next()
	}
	if frame.Function == "net/http.(*persistConn).readLoopPeekFailLocked" || frame.Function == "net/http.(*http2Transport).logf" {
		return len(line), nil
	}
	return f.next.Write(line)
}
