package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egressbox/egressbox/policy"
)

type resolverFunc func(context.Context) ([]netip.Addr, error)

func (f resolverFunc) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	return f(ctx)
}

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func TestLookupsAreSharedCachedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		p := New(Options{Resolver: resolverFunc(func(context.Context) ([]netip.Addr, error) {
			calls.Add(1)
			time.Sleep(time.Second)
			return addrs("203.0.113.9"), nil
		})})
		defer p.Close()
		resolve := func(name string) error {
			_, _, err := p.resolve(t.Context(), must(policy.ParseHost(name)), spelling{})
			return err
		}
		var group sync.WaitGroup
		for i := range 2 * maxLookups {
			group.Go(func() { equal(t, "error", resolve(fmt.Sprintf("n%d.test", i/2)), nil) })
		}
		synctest.Wait()
		equal(t, "one too many", failure(policy.Target{}, resolve("more.test")).verdict.Reason, policy.ReasonLimit)
		group.Wait()
		equal(t, "error", resolve("n0.test"), nil)
		equal(t, "look-ups", calls.Load(), maxLookups)
		time.Sleep(nameLifetime)
		equal(t, "error", resolve("n0.test"), nil)
		equal(t, "look-ups after expiry", calls.Load(), maxLookups+1)
	})
}

// resolveRoute opens no socket, so any address can stand in this table.
func TestOnlyAllowedAddressesAreKept(t *testing.T) {
	p := New(Options{
		Decider: policy.Compile(policy.Settings{Mode: policy.Open}),
		Resolver: resolverFunc(func(context.Context) ([]netip.Addr, error) {
			return addrs("2001:db8::1", "2001:db8::2", "203.0.113.1", "10.0.0.1", "203.0.113.2", "127.0.0.1", "203.0.113.3"), nil
		}),
	})
	defer p.Close()
	equal(t, "loopback is our own", must(p.own.current())[netip.MustParseAddr("127.0.0.1")], true)
	p.own.set, p.own.expires = map[netip.Addr]bool{netip.MustParseAddr("203.0.113.2"): true}, time.Now().Add(time.Hour)
	r := &route{target: must(policy.ParseTarget("a.test", 443))}
	equal(t, "refusal", p.resolveRoute(t.Context(), r), nil)
	equal(t, "addresses", fmt.Sprint(r.addresses), "[{2001:db8::1 false} {203.0.113.1 false} {2001:db8::2 false} {203.0.113.3 false}]")
	equal(t, "own literal", p.resolveRoute(t.Context(), &route{target: must(policy.ParseTarget("203.0.113.2", 443))}).verdict.Reason, policy.ReasonPrivateAddress)
}

func TestHappyEyeballs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := addrs("2001:db8::1", "203.0.113.1", "203.0.113.2")
		started := time.Now()
		_, winner, err := dialFirst(t.Context(), []policy.Address{{IP: list[0]}, {IP: list[1]}, {IP: list[2]}}, 1,
			func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
				switch to.Addr() {
				case list[0]:
					<-ctx.Done()
					return nil, ctx.Err()
				case list[1]:
					return nil, errors.New("refused")
				}
				return &net.TCPConn{}, nil
			})
		equal(t, "error", err, nil)
		equal(t, "winner", winner.IP, list[2])
		equal(t, "delay", time.Since(started), attemptDelay)
	})
}
