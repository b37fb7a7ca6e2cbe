package proxy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"
)

func quiet(_ *world, options *Options) { options.Report = nil }

func BenchmarkStream(b *testing.B) {
	chunk := make([]byte, 1<<20)
	origin := tcpOrigin(b, func(conn net.Conn) {
		for _, err := conn.Read(make([]byte, 1)); err == nil; {
			_, err = conn.Write(chunk)
		}
	})
	measure := func(b *testing.B, c *wire) {
		_ = c.send("\x00").SetDeadline(time.Time{})
		space := make([]byte, len(chunk))
		b.SetBytes(int64(len(space)))
		for b.Loop() {
			must(io.ReadFull(c, space))
		}
	}
	b.Run("direct", func(b *testing.B) { measure(b, dialWire(b, origin)) })
	b.Run("beside 1000 idle tunnels", func(b *testing.B) {
		w := newWorld(b, origin, quiet)
		for range 1000 {
			w.connect("allowed.test:7")
		}
		measure(b, w.connect("allowed.test:7"))
	})
}

// inParallel runs about eight clients.
func inParallel(b *testing.B, client func(*testing.PB)) {
	b.ReportAllocs()
	b.SetParallelism(max(8/runtime.GOMAXPROCS(0), 1))
	b.ResetTimer()
	b.RunParallel(client)
}

func BenchmarkNewTunnel(b *testing.B) {
	w := newWorld(b, tcpOrigin(b, func(conn net.Conn) {
		message := make([]byte, 5)
		n, _ := conn.Read(message)
		_, _ = conn.Write(message[:n])
	}), quiet)
	inParallel(b, func(pb *testing.PB) {
		for reader := bufio.NewReader(nil); pb.Next(); {
			conn := must(net.Dial("tcp", w.address))
			reader.Reset(conn)
			(&wire{conn, b, reader}).send(connectTo("allowed.test:7")).expect(established).ping().Close()
		}
	})
}

func BenchmarkKeepAliveRequest(b *testing.B) {
	w := newWorld(b, httpOrigin(b, sayHost), quiet)
	inParallel(b, func(pb *testing.PB) {
		for c := w.dial(); pb.Next(); {
			c.send(get("http://allowed.test/", "allowed.test")).wantStatus(http.StatusOK)
		}
	})
}

// The figure includes both ends of each connection, but not their goroutines.
func BenchmarkIdleTunnelMemory(b *testing.B) {
	const tunnels = 1000
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse + stats.StackInuse)
	}
	first := hello("allowed.test", 16000)
	for b.Loop() {
		origin := listen(b)
		w := newWorld(b, origin.Addr().String(), quiet)
		before := inUse()
		var ends []net.Conn
		for range tunnels {
			c := w.connect("allowed.test:443").send(first)
			remote := must(origin.Accept())
			must(io.ReadFull(remote, make([]byte, len(first))))
			must(remote.Write([]byte("x")))
			ends = append(ends, remote, c.expect("x").Conn)
		}
		b.ReportMetric((inUse()-before)/tunnels, "B/tunnel")
		for _, end := range ends {
			end.Close()
		}
	}
}
