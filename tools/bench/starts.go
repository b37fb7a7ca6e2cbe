package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// startIn gives the median of as many launches as fit in a sample.
func startIn(files int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		project, err := projectOf(b.userOf(c), files)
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

// projectOf returns a folder of so many files, a hundred to a subfolder.
func projectOf(u *testnet.User, files int) (string, error) {
	path := fmt.Sprintf("~/project%d", files)
	if u.Exists(path) {
		return u.Path(path), nil
	}
	var dir string
	for i := range files {
		if i%100 == 0 {
			dir = u.Mkdir(fmt.Sprintf("%s/%d/%d", path, i/10_000, i/100))
		}
		if err := os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), nil, 0o644); err != nil {
			return "", err
		}
	}
	return u.Mkdir(path), nil
}

// startWithPath puts folders of tools on PATH, as a version manager or Nix does. Each needs a mount.
func startWithPath(entries int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		system, _ := envlist.Lookup(b.user.Command("true").Env, "PATH")
		c.env = []string{"PATH=" + strings.Join(append(b.folders("~/tools/%d/bin", entries), system), ":")}
		return b.startAfter(c, "tool"+strconv.Itoa(entries-1))
	}
}

func startWithGrants(grants int) measurement {
	return func(b *bench, c contestant) ([]float64, error) {
		folders := b.folders("~/granted/%d", grants)
		list, err := json.Marshal(folders)
		if err != nil {
			return nil, err
		}
		c.env = []string{"EGRESSBOX_CONFIG=" + b.user.WriteFile("~/grants/sandbox.json", fmt.Sprintf(`{"filesystem": {"allowRead": %s}}`, list))}
		return b.startAfter(c, filepath.Join(folders[grants-1], "tool"+strconv.Itoa(grants-1)))
	}
}

// folders makes so many, each with a program that is named after its number.
func (b *bench) folders(pattern string, count int) (paths []string) {
	for i := range count {
		paths = append(paths, filepath.Dir(b.user.WriteFile(fmt.Sprintf(pattern+"/tool%[1]d", i), "#!/bin/sh\n")))
	}
	return paths
}

// startAfter first runs the last folder's program, to show that the sandbox has them all.
func (b *bench) startAfter(c contestant, program string) ([]float64, error) {
	if output, err := b.command(c, program).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return startIn(0)(b, c)
}
