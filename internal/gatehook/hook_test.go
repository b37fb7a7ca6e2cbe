//go:build linux

package gatehook

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoAnswerIsAnError(t *testing.T) {
	for _, answer := range []string{allowed, ""} {
		socket := filepath.Join(t.TempDir(), "gate")
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
				_, _ = io.WriteString(conn, answer)
			}
		}()
		if got, err := call(socket, strings.NewReader("{}")); got != answer || (err != nil) != (answer == "") {
			t.Errorf("the gate said %q: got %q (%v)", answer, got, err)
		}
		listener.Close()
	}
}
