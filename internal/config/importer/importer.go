// Package importer turns another tool's settings into egressbox's.
//
// It never widens access. A grant with no equal is left out. A restriction with
// no equal is made broader, or takes with it the grants that it restricted.
// Each such step gets a note.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/printable"
)

const maxFileSize = 1 << 20

// Options says what to import.
type Options struct {
	// File may be a pipe.
	File string
	Home string
	// Profile chooses one of Codex's profiles in place of its default.
	Profile string

	// system stands for runtime.GOOS in tests.
	system string
}

// A Result is the new settings.
type Result struct {
	From config.Peer
	// Settings is the text of a settings file.
	Settings []byte
	// Notes name what has no equal. They are safe in a terminal.
	Notes []string
}

// A job is one import.
type job struct {
	Options
	notes []string
	said  map[string]bool
	// fault is the first. The readers go on past it, and their result is dropped.
	fault error
}

func (j *job) notef(format string, args ...any) {
	if note := printable.Line(fmt.Sprintf(format, args...)); !j.said[note] {
		j.said[note] = true
		j.notes = append(j.notes, note)
	}
}

func (j *job) failf(format string, args ...any) {
	if j.fault == nil {
		j.fault = errors.New(printable.Line(j.File + ": " + fmt.Sprintf(format, args...)))
	}
}

// Import reads a file, and writes nothing.
func Import(options Options) (Result, error) {
	options.system, options.Home = cmp.Or(options.system, runtime.GOOS), filepath.ToSlash(options.Home)
	content, err := readFile(options.File)
	if err != nil {
		return Result{}, err
	}
	j := &job{Options: options, said: map[string]bool{}}
	peer := config.RecognizePeer(options.File, content)
	top, err := j.decode(options.File, peer, content)
	if err != nil {
		return Result{}, err
	}
	if peer == "" {
		if peer, err = recognizeShared(options.File, top); err != nil {
			return Result{}, err
		}
	}
	if options.Profile != "" && peer != config.Codex {
		return Result{}, fmt.Errorf("--profile chooses among Codex's profiles, and these are %s's settings; drop it", peer)
	}
	read := map[config.Peer]func(*draft, value){
		config.SRT: readSRT, config.Fence: readFence, config.ClaudeCode: readClaude, config.Codex: readCodex, config.Smokescreen: readSmokescreen,
	}[peer]
	d := &draft{job: j}
	read(d, top)
	written := d.finish()
	if j.fault != nil {
		return Result{}, j.fault
	}
	text, err := written.text()
	if err == nil {
		err = config.Validate(text, filepath.FromSlash(options.Home))
	}
	if err != nil {
		return Result{}, fmt.Errorf("%s cannot be imported: %w", options.File, err)
	}
	return Result{peer, text, j.notes}, nil
}

// recognizeShared judges JSON with no telling key. srt's reading of such a file is never wider than fence's.
func recognizeShared(path string, top value) (config.Peer, error) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(top.names(), name) })
	}
	switch {
	case has("isolation", "environment", "approvals", "commands", "actions", "presets", "profiles", "projects", "clients", "authority"):
		return "", fmt.Errorf("%s holds egressbox's own settings; name it with --config", path)
	case has("network", "filesystem"):
		return config.SRT, nil
	}
	return "", notRecognized(path)
}

func notRecognized(path string) error {
	return fmt.Errorf("%s holds no settings of srt, fence, Claude Code, Codex or Smokescreen; is it the right file?", path)
}

func readFile(path string) (content []byte, err error) {
	if info, statErr := os.Stat(path); statErr == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		var pipe *os.File
		if pipe, err = os.Open(path); err == nil {
			defer pipe.Close()
			content, err = fsutil.ReadAtMost(pipe, 0, maxFileSize)
		}
	} else {
		content, err = fsutil.ReadSmall(path, maxFileSize)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, fsutil.ErrTooLarge):
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; is it the right file?", path, maxFileSize>>20)
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return content, nil
}
