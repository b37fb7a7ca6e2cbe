package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A bench is one run. Only one contestant has processes at any moment.
type bench struct {
	options
	t         testnet.T
	user      *testnet.User
	root      *testnet.User // runs attach
	owner     string        // a copy of this program, outside the project
	egressbox string
	load      []byte // the machine's, before the run
	results   results
	// standing says of each contestant which version it is, and how its check went.
	standing map[string]string
}

func newBench(t testnet.T, chosen options) *bench {
	b := &bench{options: chosen, t: t, user: testnet.NewUser(t, testnet.Ordinary), results: results{}, standing: map[string]string{}}
	b.root = testnet.NewUser(t, testnet.Root)
	self, err := os.ReadFile("/proc/self/exe")
	if err = errors.Join(err, prepareNetwork(), b.install(self)); err != nil {
		t.Fatalf("bench: %v", err)
	}
	b.user.WriteFile(clientName, string(self))
	b.root.WriteFile(clientName, string(self))
	b.writeSettings()
	b.load, _ = os.ReadFile("/proc/loadavg") // only for the report
	startOrigins(t)
	return b
}

// admit checks each contestant, and marks all the figures of one that cannot take part.
func (b *bench) admit() {
	for i := range b.contestants {
		c := &b.contestants[i]
		standing, err := b.check(c)
		if err != nil {
			standing = strings.TrimPrefix(standing+"; "+describe(err), "; ")
			for _, r := range b.rows {
				b.record(r, *c, nil, err)
			}
		}
		c.isOut, b.standing[c.name] = err != nil, standing
		b.t.Logf("%s: %s", c.name, standing)
	}
}

func (b *bench) check(c *contestant) (standing string, err error) {
	if c.holder == goProgram {
		return "this checkout's Go package", nil
	}
	if c.program == "" {
		return "no sandbox and no proxy", nil
	}
	if c.program, err = b.locate(c.program); err != nil {
		return "", err
	}
	if c.name == "srt" { // it leaves a socket there at each start
		c.env = []string{"TMPDIR=" + b.user.Mkdir("~/tmp")}
	}
	version, err := b.user.Command(c.program, c.versionFlag).Output()
	if err != nil {
		return "", fmt.Errorf("asking for its version: %w", err)
	}
	standing, _, _ = strings.Cut(string(version), "\n")
	if c.route == "" {
		return standing + "; no network", nil
	}
	if err := b.inSession(*c, b.confirmFilter); err != nil {
		return standing, err
	}
	return standing + "; blocks an unlisted host, and the far side sees no look-up or connection", nil
}

// confirmFilter tries both hosts by both protocols. The allowed one shows that the far side's counters move.
func (b *bench) confirmFilter(s *session) error {
	for _, host := range []string{unlistedHost, allowedHost} {
		for _, load := range []load{connect, request} {
			before := countArrivals(b.t)
			_, err := s.ask(order{Load: load, Host: host, Count: 1})
			after := countArrivals(b.t)
			switch {
			case host == allowedHost && err != nil:
				return fmt.Errorf("it does not reach an allowed host: %w", err)
			case host == allowedHost && after.connections == before.connections:
				return errors.New("the far side did not count an allowed connection")
			case host == unlistedHost && !errors.As(err, new(clientError)):
				return errors.Join(errors.New("it does not refuse an unlisted host"), err)
			case host == unlistedHost && after != before:
				return fmt.Errorf("the far side saw %d connections and %d look-ups for an unlisted host",
					after.connections-before.connections, after.datagrams-before.datagrams)
			}
		}
	}
	return nil
}

func (b *bench) locate(program string) (string, error) {
	if program == "egressbox" {
		return b.egressbox, nil
	}
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv(pathVariable)), filepath.SplitList(os.Getenv("PATH"))) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(path) {
			return behindLauncher(path), nil
		}
	}
	return "", errAbsent
}

// behindLauncher returns Codex's own binary in place of npm's script, so that Node's start is not held against it.
func behindLauncher(path string) string {
	if script, err := filepath.EvalSymlinks(path); err == nil && filepath.Base(script) == "codex.js" {
		if found, _ := filepath.Glob(filepath.Join(script, "../../node_modules/@openai/codex-linux-*/vendor/*/bin/codex")); len(found) == 1 {
			return found[0]
		}
	}
	return path
}

// measure lets the contestants take turns, with another going first in each round.
func (b *bench) measure() {
	for _, r := range b.rows {
		started := time.Now()
		field := slices.DeleteFunc(slices.Clone(b.contestants), func(c contestant) bool { return c.isOut || !r.suits(c) })
		for round := range b.rounds {
			for turn := range field {
				c := field[(turn+round)%len(field)]
				if b.results[key{r.figures[0].id, c.name}].err == nil && (round == 0 || !r.isSlow && (!r.isSlowForPeers || c.isOurs())) {
					values, err := r.measure(b, c)
					b.record(r, c, values, err)
				}
			}
		}
		b.t.Logf("%s took %.1f s", r.name, time.Since(started).Seconds())
	}
}

func (b *bench) record(r row, c contestant, values []float64, err error) {
	if !r.suits(c) {
		return
	}
	if err != nil && c.isOurs() {
		b.t.Errorf("%s, %s: %s", c.name, r.name, describe(err))
	}
	for i, f := range r.figures {
		if err == nil && i >= len(values) {
			break
		}
		cell := b.results[key{f.id, c.name}]
		if cell.err = err; err == nil {
			cell.samples = append(cell.samples, values[i])
		}
		b.results[key{f.id, c.name}] = cell
	}
}
