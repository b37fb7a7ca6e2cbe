package procscan

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/relay"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// crowd holds a socket behind its other descriptors, and has as many more processes hold those.
// The socket's holder is older than they are. It prints a line once all is set up.
func crowd(descriptors, processes int) string {
	return fmt.Sprintf(`for ((i = 0; i < %d; i++)); do exec {fd}</dev/null; done
		exec {socket}</dev/tcp/127.0.0.1/1021
		for ((i = 0; i < %d; i++)); do sleep 600 {socket}<&- & done
		until [ "$(cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep)" = %[2]d ]; do :; done
		echo; wait; read -u $socket`, descriptors, processes)
}

func startCrowd(t testing.TB, script string) (_ *box, from policy.Origin, inode uint64) {
	b := start(t, sandbox.Builtin, script)
	must(b.output.Read(make([]byte, 1)))
	from = b.accept(t)
	return b, from, must(b.Network.SocketInode(from.Client, from.Server, false))
}

func TestASocketBehindManyDescriptorsIsFound(t *testing.T) {
	b, _, inode := startCrowd(t, crowd(2*firstLook, 1))
	for range 2 { // The second time it is the last hit.
		if pid, found := b.finder.Owner(inode); !found || string(must(b.Folders["/proc"].ReadFile(fmt.Sprint(pid, "/comm")))) != "bash\n" {
			t.Errorf("the owner is %d, %v", pid, found)
		}
	}
}

func TestSearchesStopAtTheirBounds(t *testing.T) {
	b, _, inode := startCrowd(t, crowd(900, 300))
	if pid, found := b.finder.Owner(inode); found {
		t.Errorf("one search read through the whole crowd, to %d", pid)
	}
	b, _, inode = startCrowd(t, crowd(0, 0))
	b.finder.budget.spend(time.Hour, time.Now())
	if pid, found := b.finder.Owner(inode); found {
		t.Errorf("found %d with no budget", pid)
	}
}

func TestWhatIsNotThereIsNotFound(t *testing.T) {
	b, _, inode := startCrowd(t, crowd(0, 0))
	if pid, found := b.finder.Owner(inode / 10); found {
		t.Errorf("%d holds a socket whose number only starts alike", pid)
	}
	pid, found := b.finder.Owner(inode)
	if !found || b.finder.budget.paidAt.IsZero() {
		t.Fatal("the socket was not found, or the search was free")
	}
	b.Kill()
	b.Wait()
	wantNothing := func(when string, f *Finder) {
		_, hasOwner := f.Owner(inode)
		if _, hasLimit := f.LockLimit(pid); hasOwner || hasLimit {
			t.Errorf("%s: owner %v, limit %v", when, hasOwner, hasLimit)
		}
	}
	wantNothing("after the sandbox", b.finder)
	b.Folders["/proc"].Close()
	wantNothing("with /proc closed", b.finder)
	wantNothing("with no /proc", NewFinder(nil))
}

func BenchmarkLookUp(b *testing.B) {
	run := func(name string, lookUp func() bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !lookUp() {
					b.Fatal("wrong result")
				}
			}
		})
	}
	busy, from, inode := startCrowd(b, "exec 4<>/dev/udp/127.0.0.1/53; echo >&4; "+crowd(0, 100))
	_, sender, _ := busy.Network.DNSPackets[0].ReadFrom(make([]byte, 1))
	resolver := relay.AddrPort(&net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
	run("TCP inode", func() bool { return must(busy.Network.SocketInode(from.Client, from.Server, false)) == inode })
	run("UDP inode", func() bool { return must(busy.Network.SocketInode(relay.AddrPort(sender), resolver, true)) != 0 })
	pid, _ := busy.finder.Owner(inode)
	run("lock limit", func() bool {
		_, found := busy.finder.LockLimit(pid)
		return found
	})
	owner := func(in *box, inode uint64, lastHit int) bool {
		f := NewFinder(in.Folders["/proc"]) // with a whole budget
		f.lastHit.Store(int64(lastHit))
		_, found := f.Owner(inode)
		return found
	}
	run("last hit", func() bool { return owner(busy, inode, pid) })
	run("behind 100 processes", func() bool { return owner(busy, inode, 0) })
	small, _, inode := startCrowd(b, crowd(0, 0))
	run("newest process", func() bool { return owner(small, inode, 0) })
	hostile, _, inode := startCrowd(b, crowd(900, 300))
	run("giving up", func() bool { return !owner(hostile, inode, 0) })
}
