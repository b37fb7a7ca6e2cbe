package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/egressbox/egressbox/internal/fileview/quarantine"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// Paths are the values of the three flags. Each may be empty, or /dev/fd/N.
type Paths struct{ Report, Events, Answers string }

// Files holds them open. Any may be nil.
type Files struct {
	report, events, answers *os.File
	isMarkdown              bool
}

// Locations returns where the files lie or will lie on disk, for a sandbox to be kept from.
func (p Paths) Locations() (locations []string) {
	for _, path := range []string{p.Report, p.Events, p.Answers} {
		absolute, err := filepath.Abs(path)
		if path == "" || err != nil {
			continue
		}
		// On Linux this follows /dev/fd/N to its file. A pipe's leads into /proc.
		if found := hosttrust.Resolve(absolute); !strings.HasPrefix(found.Path, "/dev/") && !strings.HasPrefix(found.Path, "/proc/") || strings.HasPrefix(found.Path, "/dev/shm/") {
			locations = append(locations, found.Path)
		}
	}
	return locations
}

// Open empties the two outputs. It refuses a file that is one of the command's streams.
// With an error come those that it could open, so that they can tell of it.
func (p Paths) Open(trust hosttrust.Record, streams ...*os.File) (_ *Files, err error) {
	files := &Files{isMarkdown: strings.EqualFold(filepath.Ext(p.Report), ".md")}
	if locations := p.Locations(); len(slices.Compact(slices.Sorted(slices.Values(locations)))) < len(locations) {
		return files, errors.New("--report, --events and --answers each need a file of their own")
	}
	for _, each := range []struct {
		flag, path string
		file       **os.File
		open       func(hosttrust.Resolved, hosttrust.Record) (*os.File, error)
	}{{"--report", p.Report, &files.report, create}, {"--events", p.Events, &files.events, create}, {"--answers", p.Answers, &files.answers, openInput}} {
		if each.path == "" {
			continue
		} else if each.file == &files.answers && files.events == nil {
			return files, errors.New("--answers needs --events, where the questions are written")
		}
		if *each.file, err = open(each.path, trust, streams, each.open); err != nil {
			return files, fmt.Errorf("%s %s: %w", each.flag, each.path, err)
		}
	}
	return files, nil
}

func open(path string, trust hosttrust.Record, streams []*os.File, byName func(hosttrust.Resolved, hosttrust.Record) (*os.File, error)) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && path != os.DevNull {
		for _, stream := range streams {
			if own, err := stream.Stat(); err == nil && os.SameFile(info, own) {
				return nil, errors.New("the command has it as a stream too, and could forge it; name another file, or pass /dev/fd/3 with 3>FILE")
			}
		}
	}
	if number, found := strings.CutPrefix(path, "/dev/fd/"); found {
		if fd, err := strconv.ParseUint(number, 10, 31); err == nil {
			return inherited(int(fd)) // a socket cannot be opened by that name
		}
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	found := hosttrust.Resolve(absolute)
	if link := trust.PlantedLink(found); link != "" {
		return nil, fmt.Errorf("the link %s lies where a sandbox could have made it; remove it, or name the file that it leads to", link)
	}
	if strings.HasPrefix(found.Path, "/proc/") { // as /dev/stdout does, for a pipe
		found.Path = absolute
	}
	file, err := byName(found, trust)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return file, err
}

func create(at hosttrust.Resolved, trust hosttrust.Record) (*os.File, error) {
	switch {
	case !trust.Covers(at.Path):
		return claim(os.OpenFile(at.Path, os.O_WRONLY|os.O_CREATE, 0o666))
	case at.Exists() && !at.IsFile():
		return nil, errors.New("it is no regular file, and lies where a sandbox could have made it; remove it, or use /dev/fd/N")
	}
	if _, err := os.Stat(filepath.Dir(at.Path)); err != nil {
		return nil, err
	}
	folder, err := quarantine.Open(filepath.Dir(at.Path), false)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	if old, err := folder.OpenFile(filepath.Base(at.Path), os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer old.Close()
		if !lock(old) {
			return nil, errInUse // to remove it would end the sandbox that hides it
		}
	}
	// An earlier command may have kept a second name for the old file.
	if err := folder.Remove(filepath.Base(at.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return claim(folder.OpenFile(filepath.Base(at.Path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666))
}

var errInUse = errors.New("another egressbox is using it; choose another file")

// claim locks a regular file that has just been opened, and empties it.
func claim(file *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		if err = errInUse; lock(file) {
			err = file.Truncate(0)
		}
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func openInput(at hosttrust.Resolved, trust hosttrust.Record) (*os.File, error) {
	if trust.Covers(at.Path) {
		return nil, errors.New("it lies where a sandbox could write answers of its own; use /dev/fd/N")
	}
	return os.Open(at.Path)
}

// AnswersComeFrom reports whether --answers is that stream.
func (f *Files) AnswersComeFrom(stream *os.File) bool {
	ours, err := f.answers.Stat()
	theirs, otherErr := stream.Stat()
	return err == nil && otherErr == nil && os.SameFile(ours, theirs)
}

// WantsReport reports whether [Files.Write] has anywhere to write.
func (f *Files) WantsReport() bool { return f.report != nil }

// Write writes the report, if one was asked for, and closes its file.
func (f *Files) Write(r Report) (err error) {
	if f.report == nil {
		return nil
	}
	if f.isMarkdown {
		_, err = f.report.WriteString(r.Markdown())
	} else {
		err = json.NewEncoder(printable.JSON(f.report)).Encode(r)
	}
	if err = errors.Join(err, f.report.Close()); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}
