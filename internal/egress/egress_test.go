package egress

import (
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/egressbox/egressbox/policy"
)

// An idleSocket is a listener and a packet socket to which nothing comes.
type idleSocket struct {
	net.PacketConn
	closed chan struct{}
	once   sync.Once
}

func (s *idleSocket) Accept() (net.Conn, error) {
	<-s.closed
	return nil, net.ErrClosed
}

func (s *idleSocket) ReadFrom([]byte) (int, net.Addr, error) {
	<-s.closed
	return 0, nil, net.ErrClosed
}

func (s *idleSocket) Close() error {
	s.once.Do(func() { close(s.closed) })
	return nil
}

func (*idleSocket) Addr() net.Addr      { return new(net.TCPAddr) }
func (*idleSocket) LocalAddr() net.Addr { return new(net.UDPAddr) }

// A gateway has an Egress for each of a thousand clients.
func TestAnIdleEgressIsSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inUse := func() int64 {
			synctest.Wait()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc + stats.StackInuse)
		}
		idle := func() *idleSocket { return &idleSocket{closed: make(chan struct{})} }
		const count, limit = 200, 48 << 10
		rules, before := policy.Compile(policy.Settings{}), inUse()
		for range count {
			e, err := New(t.Context(), Options{Rules: rules, DNS: true, Search: []string{"cluster.local"}, Sink: struct{ Sink }{}})
			if err != nil {
				t.Fatal(err)
			}
			defer e.Close()
			e.ServeCaptured([]net.Listener{idle()}, []net.Listener{idle()}, []net.PacketConn{idle()})
		}
		each := (inUse() - before) / count
		if t.Logf("%d bytes each", each); each > limit {
			t.Errorf("want at most %d", limit)
		}
	})
}
