package relay

import (
	"io"
	"net"
	"testing"
)

func TestAWriteThatFailsPartWayIsCounted(t *testing.T) {
	client, from := net.Pipe()
	to, server := net.Pipe()
	defer client.Close()
	go func() { _, _ = io.WriteString(client, "more than three") }()
	go func() {
		_, _ = server.Read(make([]byte, 3))
		server.Close()
	}()
	var counted int64
	(&End{Conn: from}).PassTo(&End{Conn: to}, func(n int64) { counted += n })
	if counted != 3 {
		t.Errorf("counted %d bytes, of which the server took 3", counted)
	}
}
