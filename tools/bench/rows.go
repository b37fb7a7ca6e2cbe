package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// A table is a group of rows with the same contestants. Its value is its heading.
type table string

const (
	startTable   table = "Start-up"
	trafficTable table = "Traffic and memory"
	stayingTable table = "Sandboxes that stay"
	growthTable  table = "Ten times the work"
)

// A figure is a line of a table.
type figure struct{ id, label string }

// A measurement takes one sample of each of its row's figures.
type measurement func(*bench, contestant) ([]float64, error)

type row struct {
	name    string
	table   table
	figures []figure
	measure measurement
	// isSlow gives all one round only, and isSlowForPeers them.
	isSlow, isSlowForPeers bool
	suits                  func(contestant) bool
}

// allRows divides every count by divisor.
func allRows(divisor int) []row {
	files, idle, tunnels, clients := 200_000/divisor, 1000/divisor, 5000/divisor, 1000/divisor
	start := func(name, label string, measure measurement) row {
		return row{name: name, table: startTable, figures: []figure{{name, label}}, measure: measure, suits: func(c contestant) bool { return c.starts }}
	}
	traffic := func(name, label string, measure measurement) row {
		return row{name: name, table: trafficTable, figures: []figure{{name, label}}, measure: measure, suits: func(c contestant) bool { return c.carries }}
	}
	attachedToo := func(r row) row {
		r.suits = func(c contestant) bool { return c.carries || c.way != "" }
		return r
	}
	gateway := traffic("clients", fmt.Sprintf("PSS with %d clients, MiB", clients), memoryWithClients(clients))
	gateway.suits = func(c contestant) bool { return c.way == asGateway }
	memory := func(name, label string, tunnels int) row {
		r := traffic(name, label, memoryWith(tunnels))
		r.isSlowForPeers, r.suits = true, func(c contestant) bool { return c.carries && c.program != "" }
		return r
	}
	return slices.Concat([]row{
		start("start", "`true` in an empty project, ms", startIn(0)),
		start("start-big", fmt.Sprintf("`true` in a project of %d files, ms", files), startIn(files)),
		attachedToo(traffic("stream", "One stream, MiB/s", rateOf(download, 0, 1<<20))),
		traffic("stream-idle", fmt.Sprintf("One stream beside %d idle tunnels, MiB/s", idle), rateOf(download, idle, 1<<20)),
		attachedToo(traffic("connections", fmt.Sprintf("New connections, %d at a time, per second", atOnce), rateOf(connect, 0, 1))),
		traffic("http", fmt.Sprintf("Small keep-alive HTTP requests, %d at a time, per second", atOnce), rateOf(request, 0, 1)),
		memory("memory", "PSS when idle, MiB", 0),
		memory("memory-tunnels", fmt.Sprintf("PSS with %d tunnels, MiB", tunnels), tunnels),
		gateway,
	}, stayingRows(divisor), growthRows(divisor))
}

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1000 }

// startIn gives the median of as many launches as fit in a sample.
func startIn(files int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		project, err := b.project(files)
		if err != nil {
			return nil, err
		}
		defer (&session{others: processes()}).stop()
		b.announce([]int{os.Getpid()}) // perf follows its children
		typical, err := b.launchTrue(c, project, order{Duration: b.duration})
		return []float64{typical}, err
	}
}

// launchTrue returns the median time from a launch to its end, in ms.
func (b *bench) launchTrue(c contestant, project string, o order) (float64, error) {
	// A file, since a pipe would wait for whatever the tool leaves running.
	stderr, err := os.Create(b.user.Path("~/stderr"))
	if err != nil {
		return 0, err
	}
	defer stderr.Close()
	return medianTime(o, func() (float64, error) {
		cmd := b.command(c, "true")
		cmd.Dir, cmd.Stderr, cmd.Env = project, stderr, append(cmd.Env, "PWD="+project)
		started := time.Now()
		if err := cmd.Start(); err != nil {
			return 0, err
		}
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		if err := cmd.Wait(); err != nil {
			return 0, fmt.Errorf("%w: %s", err, b.user.ReadFile(stderr.Name()))
		}
		return milliseconds(started), nil
	})
}

// medianTime runs timed at least once, and one call after another.
func medianTime(o order, timed func() (float64, error)) (float64, error) {
	var times []float64
	for first := time.Now(); len(times) == 0 || !o.isOver(len(times), first); {
		taken, err := timed()
		if err != nil {
			return 0, err
		}
		times = append(times, taken)
	}
	return median(times), nil
}

// project returns a folder of so many files, a hundred to a subfolder.
func (b *bench) project(files int) (string, error) {
	path := fmt.Sprintf("~/project%d", files)
	if b.user.Exists(path) {
		return b.user.Path(path), nil
	}
	var dir string
	for i := range files {
		if i%100 == 0 {
			dir = b.user.Mkdir(fmt.Sprintf("%s/%d/%d", path, i/10_000, i/100))
		}
		if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), nil, 0o644); err != nil {
			return "", err
		}
	}
	return b.user.Mkdir(path), nil
}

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

// rateOf times a load after a warm-up, which is a fifth of a sample.
func rateOf(work load, idleTunnels int, unit float64) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		var rate float64
		err := b.inSession(c, func(s *session) error {
			return s.amidTunnels(keepOpen, idleTunnels, func() (err error) {
				if _, err = s.ask(order{Load: work, Host: allowedHost, Duration: min(b.duration/5, time.Second)}); err != nil {
					return err
				}
				b.announce(s.pids())
				rate, err = s.ask(order{Load: work, Host: allowedHost, Duration: b.duration})
				return err
			})
		})
		return []float64{rate / unit}, err
	}
}

// memoryWith counts as idle a tool that has carried one connection.
func memoryWith(tunnels int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		var size float64
		err := b.inSession(c, func(s *session) error {
			if _, err := s.ask(order{Load: connect, Host: allowedHost, Count: 1}); err != nil {
				return err
			}
			return s.amidTunnels(keepOpen, tunnels, func() (err error) {
				size, err = s.memoryAtRest(b)
				return err
			})
		})
		return []float64{size}, err
	}
}
