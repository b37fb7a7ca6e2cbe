package main

import (
	"errors"
	"fmt"
	"time"
)

// A unit scales a load's rate, and the processor seconds that one of what it counts has taken.
type unit struct{ rate, processor float64 }

var (
	inBytes   = unit{1.0 / (1 << 20), 1e3 * (1 << 30)} // MiB/s, and ms for each GiB
	timesEach = unit{1, 1e6}                           // per second, and µs for each
)

// amidTunnels runs work while tunnels are idle, and then makes sure that the tool has kept them all.
func (s *session) amidTunnels(opening load, tunnels int, work func() error) error {
	if tunnels == 0 {
		return work()
	}
	if _, err := s.ask(order{Load: opening, Host: allowedHost, Count: tunnels}); err != nil {
		return fmt.Errorf("opening tunnels: %w", err)
	}
	if err := work(); err != nil {
		return err
	}
	if _, err := s.ask(order{Load: checkOpen, Host: allowedHost, Count: tunnels}); err != nil {
		return fmt.Errorf("using the idle tunnels: %w", err)
	}
	return nil
}

func rateOf(work load, idleTunnels int, in unit) measurement {
	return func(b *bench, c contestant) (figures []float64, err error) {
		err = b.inSession(c, func(s *session) error {
			return s.amidTunnels(keepOpen, idleTunnels, func() error {
				figures, err = s.sample(b, order{Load: work, Host: allowedHost}, in)
				return err
			})
		})
		return figures, err
	}
}

// interceptedRate has a request rule make egressbox read the host's TLS.
func interceptedRate(work load) measurement {
	return func(b *bench, c contestant) (figures []float64, err error) {
		c.env = []string{"EGRESSBOX_CONFIG=" + b.user.WriteFile("~/intercepted/sandbox.json", fmt.Sprintf(
			`{"network": {"allowedDomains": [%q], "requests": [{"host": %[1]q, "methods": ["GET"], "decision": "allow"}]}}`, interceptedHost))}
		err = b.inSession(c, func(s *session) error {
			figures, err = s.sample(b, order{Load: work, Host: interceptedHost}, inBytes)
			return err
		})
		return figures, err
	}
}

// sample times a load after a warm-up, which is a fifth as long. It gives the rate and, if there is a tool, its processor time.
func (s *session) sample(b *bench, o order, in unit) ([]float64, error) {
	o.Duration = min(b.duration/5, time.Second)
	if _, err := s.ask(o); err != nil {
		return nil, err
	}
	b.announce(s.pids())
	o.Duration = b.duration
	before, beforeErr := s.processorTime()
	started := time.Now()
	rate, err := s.ask(o)
	elapsed := time.Since(started)
	after, afterErr := s.processorTime()
	figures := []float64{rate * in.rate}
	if after > 0 {
		figures = append(figures, (after-before).Seconds()/(rate*elapsed.Seconds())*in.processor)
	}
	return figures, errors.Join(err, beforeErr, afterErr)
}

// memoryWith counts as idle a tool that has carried one connection.
func memoryWith(tunnels int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		var size, heap float64
		err := b.inSession(c, func(s *session) error {
			if _, err := s.ask(order{Load: connect, Host: allowedHost, Count: 1}); err != nil {
				return err
			}
			return s.amidTunnels(keepOpen, tunnels, func() (err error) {
				if size, err = s.memoryAtRest(b); err == nil {
					heap, err = sumOverTool(s, heapOf)
				}
				return err
			})
		})
		return []float64{size, heap}, err
	}
}
