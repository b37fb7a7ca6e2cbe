package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	sandboxName = "bench"
	// batch keeps each order within the client's patience.
	batch = 100
)

func stayingRows(divisor int) []row {
	warmUp, commands, sandboxes := 1000/divisor, 10_000/divisor, 100/divisor
	var growth []figure
	for _, who := range []string{"owner", "init"} {
		growth = append(growth,
			figure{who + " memory", fmt.Sprintf("The %s process's PSS after %d commands, MiB", who, warmUp)},
			figure{who + " memory growth", fmt.Sprintf("Its growth over %d more, MiB", commands)},
			figure{who + " descriptors at first", fmt.Sprintf("Its descriptors after %d commands", warmUp)},
			figure{who + " descriptors", fmt.Sprintf("The same after %d more", commands)})
	}
	return []row{{
		name: "command", table: stayingTable, figures: []figure{{"command", "`true`, ms"}}, measure: timeOfCommand,
		suits: func(c contestant) bool { return c.holder != "" || c.name == "bwrap" },
	}, {
		name: "commands", table: stayingTable, figures: growth, measure: growthOver(warmUp, commands), isSlow: true,
		suits: func(c contestant) bool { return c.holder != "" },
	}, {
		name: "sandboxes", table: stayingTable, measure: memoryOfEach(sandboxes), isSlow: true,
		figures: []figure{{"sandboxes", fmt.Sprintf("PSS for each of %d idle sandboxes, MiB", sandboxes)}},
		suits:   func(c contestant) bool { return c.holder == goProgram },
	}}
}

// hold starts the owner of one sandbox, and returns its pid.
func (s *session) hold(b *bench, c contestant) (int, error) {
	if c.holder == startCommand {
		s.server = b.user.Launch(b.user.Command(c.program, "start", "--attached", "--backend", "bwrap", "--name", sandboxName))
		s.undo = append(s.undo, func() { s.server.Stdin.Close(); awaitEnd(s.server) })
		return s.server.Pid, awaitLine(s.server)
	}
	if err := s.launchClient(b, b.user.Command(b.owner, "owner")); err != nil {
		return 0, err
	}
	_, err := s.ask(order{Load: openSandboxes, Count: 1})
	return s.client.Pid, err
}

func (b *bench) inSandbox(c contestant, work func(s *session, owner int) error) error {
	s := &session{others: processes()}
	defer s.stop()
	owner, err := s.hold(b, c)
	if err != nil {
		return err
	}
	return work(s, owner)
}

// runTrue returns the median time of the commands in the session's sandbox, in ms.
func (s *session) runTrue(b *bench, c contestant, o order) (float64, error) {
	if c.holder == startCommand {
		return b.launchTrue(c, b.user.Project, o)
	}
	o.Load = runTrue
	rate, err := s.ask(o)
	return 1000 / rate, err
}

// timeOfCommand has bare bwrap make a sandbox for each command, since it can keep none.
func timeOfCommand(b *bench, c contestant) ([]float64, error) {
	if c.holder == "" {
		return startIn(0)(b, c)
	}
	var typical float64
	err := b.inSandbox(c, func(s *session, _ int) (err error) {
		b.announce(append(s.pids(), os.Getpid()))
		typical, err = s.runTrue(b, c, order{Duration: b.duration})
		return err
	})
	return []float64{typical}, err
}

// A footprint is what one process holds.
type footprint struct{ mebibytes, descriptors float64 }

func footprintOf(pid int) (footprint, error) {
	size, sizeErr := memoryOf(pid)
	open, err := descriptorsOf(pid)
	return footprint{size, float64(open)}, errors.Join(sizeErr, err)
}

// init finds the one process that is the first of a sandbox's process table.
func (s *session) init() (int, error) {
	found := slices.DeleteFunc(s.pids(), func(pid int) bool {
		numbers, _ := field(fmt.Sprintf("/proc/%d/status", pid), "NSpid") // empty once it has ended
		return !strings.HasSuffix(numbers, "\t1")
	})
	if len(found) != 1 {
		return 0, fmt.Errorf("%d processes could be the sandbox's init", len(found))
	}
	return found[0], nil
}

func growthOver(warmUp, commands int) measurement {
	return func(b *bench, c contestant) (values []float64, err error) {
		err = b.inSandbox(c, func(s *session, owner int) error {
			init, err := s.init()
			if err != nil {
				return err
			}
			b.announce(s.pids())
			var before, after [2]footprint
			weighAfter := func(count int, held *[2]footprint) error {
				for ; count > 0; count -= batch {
					if _, err := s.runTrue(b, c, order{Count: min(count, batch)}); err != nil {
						return err
					}
				}
				time.Sleep(b.duration) // the last command's descriptors are closed after its status is sent
				var ownerErr, initErr error
				held[0], ownerErr = footprintOf(owner)
				held[1], initErr = footprintOf(init)
				return errors.Join(ownerErr, initErr)
			}
			if err := weighAfter(warmUp, &before); err != nil {
				return err
			}
			err = weighAfter(commands, &after)
			for i := range before {
				values = append(values, before[i].mebibytes, after[i].mebibytes-before[i].mebibytes, before[i].descriptors, after[i].descriptors)
			}
			return err
		})
		return values, err
	}
}

// memoryOfEach shares out all of the owner too, and then makes sure that every sandbox still works.
func memoryOfEach(sandboxes int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		var size float64
		err := b.inSandbox(c, func(s *session, _ int) (err error) {
			if _, err = s.ask(order{Load: openSandboxes, Count: sandboxes - 1}); err != nil {
				return err
			}
			if size, err = s.memoryAtRest(b); err != nil {
				return err
			}
			_, err = s.ask(order{Load: checkBoxes})
			return err
		})
		return []float64{size / float64(sandboxes)}, err
	}
}
