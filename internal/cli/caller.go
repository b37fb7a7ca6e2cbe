package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/egressbox/egressbox/internal/cli/caller"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// What follows is the caller's side of ps, publish and stop, and what exec shares with them.

// survey lists the sandboxes, and finishes for those that have ended.
func survey() (registry live.Registry, alive []live.Info, ended []live.Ended, err error) {
	folders, err := dirs.Find()
	if err != nil {
		return "", nil, nil, err
	}
	registry = live.In(folders.State)
	alive, ended, err = registry.List()
	lines := unshownNotices(ended)
	if slices.ContainsFunc(ended, func(e live.Ended) bool { return e.Died }) {
		lines = append(lines, fileview.Recover(folders)...)
	}
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, "egressbox: "+printable.Line(line))
	}
	return registry, alive, ended, err
}

func dial(sandbox string) (*caller.Call, error) {
	registry, alive, ended, err := survey()
	if err != nil {
		return nil, err
	}
	info, err := live.Choose(sandbox, alive, ended)
	if err != nil {
		return nil, err
	}
	return caller.Dial(registry, info)
}

// PrintSandboxes is `egressbox ps`.
func PrintSandboxes(out io.Writer, asJSON bool) error {
	_, alive, _, err := survey()
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(printable.JSON(out)).Encode(append([]live.Info{}, alive...))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tAGE\tPROJECT\tCOMMAND")
	for _, info := range alive {
		cells := []string{info.ID, info.Name, time.Since(info.StartedAt).Round(time.Second).String(), info.Project, printable.Command(info.Command)}
		for i, cell := range cells {
			cells[i] = printable.Line(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// Publish shows a port of a live sandbox, and returns the host's.
func Publish(sandbox string, port config.PublishedPort) (uint16, error) {
	c, err := dial(sandbox)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	reply, _, err := c.Ask(live.Message{Hello: true})
	if err == nil {
		reply, _, err = c.Ask(live.Message{Publish: &[2]uint16{port.Host, port.Sandbox}})
	}
	if err != nil || reply.Done == nil {
		return 0, cmp.Or(err, c.Lost(errors.New("its reply names no port")))
	}
	return reply.Done.Port, nil
}

// Stop returns once the sandbox's process has gone, and shows the notices of its clean-up.
func Stop(sandbox string) error {
	c, err := dial(sandbox)
	if err != nil {
		return err
	}
	defer c.Close()
	_ = c.Send(live.Message{Stop: true}) // an owner that has hung up may have said why
	if _, _, err = c.Reply(time.Second); errors.Is(err, os.ErrDeadlineExceeded) {
		if pid := c.PID(); pid > 0 {
			continueProcess(pid) // a run that Ctrl-Z has suspended
		}
		_, _, err = c.Reply(caller.AnswerTime)
	}
	if err != nil {
		return err
	}
	for isDone := false; ; {
		switch message, _, err := c.Receive(); {
		case err != nil && isDone:
			return nil
		case err != nil:
			return c.Lost(err)
		case message.Line != "":
			fmt.Fprintln(os.Stderr, printable.Line(message.Line))
		case message.Done != nil:
			// A run may yet wait for the reader of its last lines.
			c.SetDeadline(time.Now().Add(time.Second))
			isDone = true
		}
	}
}
