package proxy

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressbox/egressbox/policy"
)

func (c *nameCache) expireAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.lookups {
		l.expires = time.Unix(1, 0)
	}
}

// The name's first answer is public, and each later one is this machine.
func TestARebindingNameNeverLeadsToItsNewAddress(t *testing.T) {
	request := get("/", "allowed.test")
	for name, ask := range map[string]func(*world) *wire{
		"http":     func(w *world) *wire { return w.dial().send(get("http://allowed.test:81/", "x")) },
		"connect":  func(w *world) *wire { return w.dial().send(connectTo("allowed.test:81") + request) },
		"socks":    func(w *world) *wire { return w.dial().send(socksTo("allowed.test", 81) + request) },
		"captured": func(w *world) *wire { return w.capture("198.18.0.1:81").send(request) },
	} {
		t.Run(name, func(t *testing.T) {
			w := rebindingWorld(t)
			reaches := func() bool {
				c := ask(w)
				for {
					if line, err := c.reader.ReadString('\n'); err != nil || strings.Contains(line, "403") || line == "hello\n" {
						return line == "hello\n"
					}
				}
			}
			equal(t, "with the first answer", reaches(), true)
			equal(t, "while that answer is cached", reaches(), true)
			w.proxy.names.expireAll()
			equal(t, "with the second answer", reaches(), false)
			w.wantReason(policy.ReasonPrivateAddress)
			equal(t, "dials", strings.Join(recorded(w, &w.dials), " "), "203.0.113.9:81 203.0.113.9:81")
		})
	}
}

func TestARebindingNameIsJudgedAgainInsideATunnel(t *testing.T) {
	w := rebindingWorld(t)
	c := w.connect("allowed.test:80")
	c.send(get("/", "allowed.test")).wantStatus(http.StatusOK)
	w.proxy.names.expireAll()
	contains(t, c.send(get("/", "allowed.test")).wantStatus(http.StatusForbidden), "the host's loopback")
	equal(t, "dials", strings.Join(recorded(w, &w.dials), " "), "203.0.113.9:80")
}

// rebindingWorld has an origin that closes after each answer, so each request needs a dial.
func rebindingWorld(t *testing.T) *world {
	origin, _ := scripted(t, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nhello\n")
	var asked atomic.Bool
	return newWorld(t, origin, func(_ *world, o *Options) {
		o.Resolver = resolverFunc(func(context.Context) ([]netip.Addr, error) {
			if asked.Swap(true) {
				return addrs("127.0.0.1", "::1"), nil
			}
			return addrs("203.0.113.9"), nil
		})
	})
}
