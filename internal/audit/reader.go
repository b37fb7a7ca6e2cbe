package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

const maxLineLength = 64 << 10

// A reader yields each entry of the log once, across rotations.
type reader struct {
	stateDir string
	// files are open, oldest first. Between calls to read they are the newest
	// two, since a run that opened the log just before a rotation appends to the older.
	files []*logFile
	// skipped counts the lines that were torn, or of another version.
	skipped int
	// inOldest says that the entry being visited is in the file that the next rotation deletes.
	inOldest bool
	// These save parsing, if set. What a file has when it is opened is passed over if it is older than since.
	since time.Time
	wants func(line []byte) bool
}

type logFile struct {
	file    *os.File
	info    fs.FileInfo
	buffer  *bufio.Reader
	partial []byte // a line whose end has not been written yet
	age     int    // when it was opened
}

// read visits the entries that were written since the last call.
func (r *reader) read(visit func(entry) error) error {
	if err := r.openNewer(); err != nil {
		return fmt.Errorf("cannot read the audit log: %w", err)
	}
	for _, file := range r.files {
		r.inOldest = file.age == rotatedFiles
		if err := r.drain(file, visit); err != nil {
			return err
		}
	}
	r.inOldest = false
	r.keepNewest(2)
	return nil
}

// readWithMarkers is read, and then visits the summaries that are not in the log yet.
func (r *reader) readWithMarkers(visit func(entry) error) error {
	if err := r.read(visit); err != nil {
		return err
	}
	marked := summaries{}
	for _, summary := range readMarkers(r.stateDir) {
		marked.add(summary)
	}
	for _, summary := range marked.take() {
		if err := visit(summary); err != nil {
			return err
		}
	}
	return nil
}

// openNewer goes from the newest file to the oldest, as rotation moves them: a
// rotation meanwhile may show a file twice, but cannot hide one.
func (r *reader) openNewer() error {
	known := len(r.files)
	for age := range rotatedFiles + 1 {
		file, err := os.Open(rotatedPath(r.stateDir, age))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		info, err := file.Stat()
		if err != nil {
			return errors.Join(err, file.Close())
		}
		index := slices.IndexFunc(r.files, func(open *logFile) bool { return os.SameFile(open.info, info) })
		if index < 0 {
			if info.ModTime().Before(r.since) {
				_, _ = file.Seek(info.Size(), io.SeekStart) // or it is read after all
			}
			r.files = slices.Insert(r.files, known, &logFile{file: file, info: info, age: age, buffer: bufio.NewReaderSize(file, maxLineLength)})
			continue
		}
		file.Close()
		if index < known {
			return r.files[index].rewindIfShorter(info.Size())
		}
	}
	return nil
}

// rewindIfShorter starts again on a file that somebody has emptied.
func (f *logFile) rewindIfShorter(size int64) error {
	offset, err := f.file.Seek(0, io.SeekCurrent)
	if err == nil && size < offset {
		f.partial = nil
		_, err = f.file.Seek(0, io.SeekStart)
	}
	return err
}

func (r *reader) drain(file *logFile, visit func(entry) error) error {
	for {
		chunk, err := file.buffer.ReadSlice('\n')
		if len(file.partial) > maxLineLength {
			file.partial = file.partial[:copy(file.partial, file.partial[len(file.partial)-maxLineLength:])]
		}
		file.partial = append(file.partial, chunk...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the audit log: %w", err)
		}
		line := file.partial
		if file.partial = file.partial[:0]; r.wants != nil && !r.wants(line) {
			continue
		}
		parsed, ok, damaged := parseLine(line)
		if damaged {
			r.skipped++
		}
		if ok {
			if err := visit(parsed); err != nil {
				return err
			}
		}
	}
}

// parseLine also saves an entry that was appended to a torn one. No text in an
// entry can pass for the start of another, since its quotes are escaped.
func parseLine(line []byte) (parsed entry, ok, damaged bool) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return entry{}, false, false
	}
	start := max(0, bytes.LastIndex(line, []byte(`{"v":`)))
	ok = json.Unmarshal(line[start:], &parsed) == nil && parsed.Version == formatVersion
	return parsed, ok, !ok || start > 0
}

func (r *reader) keepNewest(count int) {
	for len(r.files) > count {
		r.files[0].file.Close()
		r.files = r.files[1:]
	}
}

func (r *reader) close() { r.keepNewest(0) }
