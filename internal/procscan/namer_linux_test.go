package procscan

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

// startNamer counts the look-ups of a socket.
func startNamer(t testing.TB, script string) (fresh func() *Namer, from policy.Origin, lookUps *atomic.Int64) {
	b, from, _ := startCrowd(t, script)
	lookUps = new(atomic.Int64)
	return func() *Namer {
		return NewNamer(b.Folders["/proc"], "", func(from policy.Origin) (uint64, error) {
			lookUps.Add(1)
			return b.Network.SocketInode(from.Client, from.Server, from.Datagram)
		})
	}, from, lookUps
}

func nameFor(n *Namer, decision policy.Decision, from policy.Origin) *policy.Process {
	event := policy.Event{Verdict: policy.Verdict{Decision: decision}}
	n.Name(&event, from)
	return event.Process
}

const connects = `exec 3</dev/tcp/127.0.0.1/1021; echo; read -u 3`

func TestAHostileProcessIsDescribedWithinBounds(t *testing.T) {
	fresh, from, _ := startNamer(t, `name=$'a) R 0 \e[2J'$(printf %0200d); mkdir -p $(printf %0200d/%0200d)/last; cd 0*/0*/last
		cp /bin/bash "$name"
		nest() { if (($1)); then (nest $(($1 - 1)); :); else (exec -a 'title with secret' "./$name" -c '`+connects+`' $(printf %09000d)); fi; :; }
		nest 20 # `+strings.Repeat("é", 1000))
	p := fresh().Asking(from)
	if p == nil {
		t.Fatal("it was not found")
	}
	command := strings.Join(p.Command, " ")
	if !strings.HasPrefix(p.Name, `a) R 0 \x1b[2J00`) || len(p.Name) != maxName+len(cutMark) ||
		!strings.HasPrefix(command, "title with secret -c") || len(command) != maxCommand+len(cutMark) ||
		!strings.HasSuffix(p.Dir, "0/last") || len(p.Dir) != maxDir+len(cutMark) ||
		len(p.Parents) != maxParents || len(strings.Join(p.Parents[0], " ")) > maxParentCommand+len(cutMark) {
		t.Errorf("%#v", p)
	}
}

func TestOnlyAShellThatAddsNothingIsLeftOut(t *testing.T) {
	child := []string{"node", "install.js"}
	for script, want := range map[string]bool{"node install.js": true, "node install.js | sh": false, "X=1 node install.js": false} {
		if onlyStarts([]string{"sh", "-c", script}, child) != want {
			t.Errorf("%s: want %v", script, want)
		}
	}
}

func TestAllowedTrafficIsNotLookedUpAndAFloodOnlyAtFirst(t *testing.T) {
	fresh, from, lookUps := startNamer(t, connects)
	synctest.Test(t, func(t *testing.T) { // The clock stands still.
		n := fresh()
		if nameFor(n, policy.Allowed, from) != nil || lookUps.Load() != 0 {
			t.Error("allowed traffic was looked up")
		}
		if p := nameFor(n, policy.Blocked, from); p == nil || !slices.Equal(p.Command, []string{"bash", "-c", connects}) || len(p.Parents) > 0 {
			t.Errorf("a block names %#v", p)
		}
		for range 100 * blocksAtOnce {
			nameFor(n, policy.Blocked, from)
		}
		if lookUps.Load() > blocksAtOnce || n.Asking(from) == nil {
			t.Errorf("the flood took %d look-ups, or left nothing for a question", lookUps.Load())
		}
		if time.Sleep(time.Minute); nameFor(n, policy.Blocked, from) == nil {
			t.Error("a block after the flood has no name")
		}
	})
}

func TestAStuckReadHoldsUpOneBlockOnly(t *testing.T) {
	from := policy.Origin{Client: netip.MustParseAddrPort("127.0.0.1:1")}
	synctest.Test(t, func(t *testing.T) {
		release, reads := make(chan struct{}), new(atomic.Int64)
		n := NewNamer(nil, "", func(policy.Origin) (uint64, error) {
			reads.Add(1)
			<-release
			return 0, os.ErrNotExist
		})
		began := time.Now()
		for range 5 {
			nameFor(n, policy.Blocked, from)
		}
		close(release)
		synctest.Wait()
		if n.Asking(from); time.Since(began) != maxWait || reads.Load() != 2 {
			t.Errorf("%d reads in %v", reads.Load(), time.Since(began))
		}
	})
}

func BenchmarkName(b *testing.B) {
	fresh, from, _ := startNamer(b, "( ("+connects+"); :); :")
	b.Run("one block", func(b *testing.B) {
		for b.Loop() {
			if nameFor(fresh(), policy.Blocked, from) == nil {
				b.Fatal("it was not found")
			}
		}
	})
	for name, decision := range map[string]policy.Decision{"allowed": policy.Allowed, "flood": policy.Blocked} {
		b.Run(name, func(b *testing.B) {
			n, named := fresh(), 0
			for b.ReportAllocs(); b.Loop(); {
				if nameFor(n, decision, from) != nil {
					named++
				}
			}
			b.ReportMetric(float64(named), "named")
		})
	}
}
