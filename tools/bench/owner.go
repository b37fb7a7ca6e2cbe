package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/egressbox/egressbox"
)

// ownerName is that of a copy of this program that holds sandboxes, as any Go program may. It is their init too.
const ownerName = "bench-owner"

// The loads of an owner.
const (
	openSandboxes load = "sandboxes" // each runs one command
	runTrue       load = "true"      // in the first sandbox; the rate is that of the median command
	checkBoxes    load = "check-sandboxes"
)

type owner struct{ boxes []*egressbox.Sandbox }

func serveAsOwner() error {
	var o owner
	defer func() {
		for _, box := range o.boxes {
			box.Close()
		}
	}()
	return serveOrders(o.carryOut)
}

func (o *owner) carryOut(next order) (float64, error) {
	switch next.Load {
	case openSandboxes:
		for range next.Count {
			box, err := egressbox.Start(context.Background(), egressbox.Config{
				Allow: []string{allowedHost}, Settings: []byte(`{"isolation": {"backend": "bwrap"}}`),
				OnNotice: func(line string) { fmt.Fprintln(os.Stderr, line) },
			})
			if err != nil {
				return 0, fmt.Errorf("after %d sandboxes: %w", len(o.boxes), err)
			}
			o.boxes = append(o.boxes, box)
		}
		fallthrough
	case checkBoxes:
		for _, box := range o.boxes {
			if err := box.Command(context.Background(), "true").Run(); err != nil {
				return 0, err
			}
		}
		return 0, nil
	case runTrue:
		typical, err := medianTime(next, func() (float64, error) {
			started := time.Now()
			err := o.boxes[0].Command(context.Background(), "true").Run()
			return milliseconds(started), err
		})
		return 1000 / typical, err
	}
	return 0, fmt.Errorf("there is no load %q", next.Load)
}
