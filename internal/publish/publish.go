// Package publish shows servers that run inside a sandbox on the host's 127.0.0.1.
package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/notice"
)

const (
	// maxDetectedPorts bounds the ports that allowLocalBinding publishes.
	maxDetectedPorts = 64
	// maxChosenPorts bounds those that are added to a live sandbox.
	maxChosenPorts = 256
	// maxConnections is for each port. More are reset.
	maxConnections = 1024
	pollInterval   = 50 * time.Millisecond
)

// Inside is the sandbox's loopback.
type Inside interface {
	Dial(port uint16) (*net.TCPConn, error)
	Listening() ([]uint16, error)
}

// A Publisher holds the host's ports for one sandbox.
type Publisher struct {
	// reserved says why the sandbox may not stand behind a port, or returns nil.
	reserved func(port uint16) error
	notify   func(string)
	inside   Inside

	mu     sync.Mutex
	chosen []config.PublishedPort
	held   []net.Listener // one for each chosen port

	stop        context.CancelFunc
	running     sync.WaitGroup
	clients     sync.Map // a set of *client
	faults      notice.Limiter
	closed      context.Context // ends after the last response
	markClosed  context.CancelFunc
	aborted     context.Context
	markAborted context.CancelFunc
}

// Open takes the chosen ports now, so that a busy one stops the launch.
func Open(chosen []config.PublishedPort, reserved func(port uint16) error, notify func(string)) (*Publisher, error) {
	p := &Publisher{reserved: reserved, notify: notify, chosen: slices.Clone(chosen), stop: func() {}, faults: notice.Limiter{Notify: notify}}
	p.closed, p.markClosed = context.WithCancel(context.Background())
	p.aborted, p.markAborted = context.WithCancel(context.Background())
	for _, port := range chosen {
		listener, err := p.listen(port.Host)
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("%w; choose another with --publish HOSTPORT:%d", err, port.Sandbox)
		}
		p.held = append(p.held, listener)
	}
	return p, nil
}

func (p *Publisher) listen(port uint16) (net.Listener, error) {
	if err := p.reserved(port); err != nil && port != 0 {
		return nil, fmt.Errorf("cannot publish port %d: %w", port, err)
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)))
	if err != nil {
		return nil, fmt.Errorf("cannot publish port %d: %w", port, errors.Unwrap(err))
	}
	return listener, nil
}

// Start passes connections on. It also publishes each port that isFollowed, which
// may be nil, for as long as something inside listens on it.
func (p *Publisher) Start(inside Inside, isFollowed func(port uint16) bool) {
	p.inside = inside
	for i, port := range p.chosen {
		listener := p.held[i]
		p.running.Go(func() { p.serve(listener, inside, port.Sandbox) })
	}
	if isFollowed != nil {
		var ctx context.Context
		ctx, p.stop = context.WithCancel(context.Background())
		p.running.Go(func() { p.followListeners(ctx, inside, isFollowed) })
	}
}

// Add publishes one more port between Start and Close, and returns the host's, which may be given as 0.
func (p *Publisher) Add(port config.PublishedPort) (uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, chosen := range p.chosen {
		if chosen.Sandbox == port.Sandbox && (chosen.Host == port.Host || port.Host == 0) {
			return chosen.Host, nil
		}
	}
	if len(p.chosen) >= maxChosenPorts {
		return 0, fmt.Errorf("%d ports are published already, which is the most", len(p.chosen))
	}
	listener, err := p.listen(port.Host)
	if err != nil {
		return 0, fmt.Errorf("%w; choose another as HOSTPORT:%d", err, port.Sandbox)
	}
	port.Host = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	p.chosen, p.held = append(p.chosen, port), append(p.held, listener)
	p.running.Go(func() { p.serve(listener, p.inside, port.Sandbox) })
	return port.Host, nil
}

func (p *Publisher) isChosen(inside uint16) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.chosen, func(chosen config.PublishedPort) bool { return chosen.Sandbox == inside })
}

func (p *Publisher) followListeners(ctx context.Context, inside Inside, isFollowed func(uint16) bool) {
	detected := detectedPorts{publisher: p, inside: inside, open: map[uint16]net.Listener{}, notified: map[string]bool{}}
	defer p.faults.Recover("listening ports are no longer published")
	defer detected.match(nil)
	ticks := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		ports, err := inside.Listening()
		if err != nil {
			p.notify(err.Error() + "; name them with --publish")
			return
		}
		detected.match(slices.DeleteFunc(ports, func(port uint16) bool { return !isFollowed(port) || p.isChosen(port) }))
	}
}

// detectedPorts are those published because something listens on them.
type detectedPorts struct {
	publisher *Publisher
	inside    Inside
	open      map[uint16]net.Listener
	notified  map[string]bool
}

func (f *detectedPorts) match(ports []uint16) {
	if len(ports) > maxDetectedPorts {
		f.notifyOnce(fmt.Sprintf("only the lowest %d listening ports are published", maxDetectedPorts))
		ports = ports[:maxDetectedPorts]
	}
	for port, listener := range f.open {
		if !slices.Contains(ports, port) {
			listener.Close()
			delete(f.open, port)
		}
	}
	for _, port := range ports {
		if f.open[port] != nil {
			continue
		}
		listener, err := f.publisher.listen(port)
		if err != nil {
			f.notifyOnce(err.Error())
			continue
		}
		f.open[port] = listener
		f.publisher.running.Go(func() { f.publisher.serve(listener, f.inside, port) })
	}
}

func (f *detectedPorts) notifyOnce(line string) {
	if !f.notified[line] && len(f.notified) < maxDetectedPorts {
		f.notified[line] = true
		f.publisher.notify(line)
	}
}

// Abort is for just before the sandbox is killed, so that what it was sending
// does not pass for whole. It also ends Close's wait. Call Close all the same.
func (p *Publisher) Abort() { p.markAborted() }

// Close gives the ports back, passes on what the sandbox sent before it ended,
// and closes every connection.
func (p *Publisher) Close() {
	p.stop()
	for _, listener := range p.held {
		listener.Close()
	}
	p.running.Wait()
	p.closeClients()
	p.markClosed()
}
