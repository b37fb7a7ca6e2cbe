package main

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

// A cost is what some work took, and the memory held at its end.
type cost struct{ milliseconds, mebibytes float64 }

// growthKinds are the things of which egressbox is given a count, and then ten times that.
var growthKinds = []struct {
	name, work string
	count      int
	cost       func(b *bench, c contestant, count int) (cost, error)
}{
	{"rules", "Start with %d rules and make 100 connections", 5000, costOfRules},
	{"names", "Connect to %d names", 500, costOf(visitNames)},
	{"tunnels", "Open %d tunnels", 500, costOf(keepOpen)},
	{"log", "Print a log of %d lines", 5000, costOfLog},
}

func growthRows(divisor int) []row {
	var rows []row
	for _, kind := range growthKinds {
		count := kind.count / divisor
		small, large := fmt.Sprintf(kind.work, count), fmt.Sprintf(kind.work, 10*count)
		rows = append(rows, row{
			name:  kind.name,
			table: growthTable,
			figures: []figure{
				{kind.name + " time", small + ", ms"}, {kind.name + " time ×10", large + ", ms"},
				{kind.name + " memory", small + ", MiB"}, {kind.name + " memory ×10", large + ", MiB"},
			},
			suits: func(c contestant) bool { return c.isOurs() && c.carries && (kind.name != "log" || c.route == proxied) },
			measure: func(b *bench, c contestant) ([]float64, error) {
				once, err := kind.cost(b, c, count)
				if err != nil {
					return nil, err
				}
				tenfold, err := kind.cost(b, c, 10*count)
				return []float64{once.milliseconds, tenfold.milliseconds, once.mebibytes, tenfold.mebibytes}, err
			},
		})
	}
	return rows
}

func costOf(work load) func(*bench, contestant, int) (cost, error) {
	return func(b *bench, c contestant, count int) (spent cost, err error) {
		err = b.inSession(c, func(s *session) error {
			spent, err = s.costSince(time.Now(), order{Load: work, Host: allowedHost, Count: count})
			return err
		})
		return spent, err
	}
}

func (s *session) costSince(started time.Time, o order) (spent cost, err error) {
	if _, err = s.ask(o); err == nil {
		spent.milliseconds = milliseconds(started)
		spent.mebibytes, err = s.memory()
	}
	return spent, err
}

func costOfRules(b *bench, c contestant, count int) (spent cost, err error) {
	c.env = []string{"EGRESSBOX_CONFIG=" + b.user.WriteFile("~/rules/sandbox.json", egressboxSettings(count))}
	started := time.Now()
	err = b.inSession(c, func(s *session) error {
		spent, err = s.costSince(started, order{Load: connect, Host: allowedHost, Count: 100})
		return err
	})
	return spent, err
}

// costOfLog repeats a line that the filter's check has left. With --follow, the process stays to be weighed.
func costOfLog(b *bench, c contestant, count int) (spent cost, err error) {
	line, _, _ := strings.Cut(b.user.ReadFile(b.user.AuditLog), "\n")
	b.user.WriteFile("~/state/egressbox/audit.jsonl", strings.Repeat(line+"\n", count))
	s := &session{others: processes()}
	defer s.stop()
	started := time.Now()
	if err := s.launch(b, b.user.WithEnv("XDG_STATE_HOME="+b.user.Path("~/state")).Command(c.program, "log", "--follow")); err != nil {
		return spent, err
	}
	defer func() { _ = s.client.Signal(syscall.SIGTERM) }()
	for range count {
		if _, err := s.readLine(started.Add(patience)); err != nil {
			return spent, err
		}
	}
	spent.milliseconds = milliseconds(started)
	spent.mebibytes, err = s.memory()
	return spent, err
}
