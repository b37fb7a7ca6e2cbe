package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

const (
	maxFileSize       = 16 << 20
	maxRepositorySize = 1 << 20
	// Files up to this size are compared by content, since two edits can share a time stamp.
	maxComparedSize = 64 << 10
)

// A file is one settings file, read and checked.
type file struct {
	*layer
	path  string
	state fileState
	// isBlank says that it is missing, or holds no JSON.
	isBlank bool
	// isStream marks what is never read again, such as a pipe.
	isStream bool
	// isPinned marks a file that the running sandbox could replace, which is not read again.
	isPinned  bool
	notices   []string
	protected []Path
}

// A fileState differs whenever a file has changed.
type fileState struct {
	missing        bool
	size, modified int64
	content        string
	fault          string
}

func absentFile(path string) *file {
	return &file{layer: &layer{}, path: path, state: fileState{missing: true}, isBlank: true}
}

func fileError(path string, limit int64, err error) error {
	switch {
	case errors.Is(err, fsutil.ErrTooLarge):
		return tooLarge(path, limit)
	case errors.Is(err, fsutil.ErrNotRegular):
		return errorAt(Source(path), "this is a folder, a pipe or a device; settings must be in a regular file")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return errorAt(Source(path), "cannot read the settings: %v; check the file, its folder and their permissions", err)
}

// readRegular never waits on a pipe, and opens no device.
func readRegular(path string, limit int64) ([]byte, fileState, error) {
	info, err := os.Stat(path)
	switch {
	case fsutil.IsAbsent(err):
		return nil, fileState{missing: true}, nil
	case err != nil:
		return nil, fileState{}, fileError(path, limit, err)
	case path == os.DevNull:
		return nil, fileState{}, nil
	}
	content, err := fsutil.ReadSmall(path, limit)
	if err != nil {
		return nil, fileState{}, fileError(path, limit, err)
	}
	found := fileState{size: info.Size(), modified: info.ModTime().UnixNano()}
	if found.size <= maxComparedSize {
		found.content = string(content)
	}
	return content, found, nil
}

func tooLarge(path string, limit int64) error {
	return errorAt(Source(path), "the file is larger than the limit of %d MiB; is it the right one?", limit>>20)
}

func (r *Request) foldersOf(path string) folders {
	return folders{home: r.Dirs.Home, project: r.Project, workDir: r.WorkDir, own: filepath.Dir(path)}
}

func (r *Request) parseFile(path string, content []byte) (*file, error) {
	faultsBefore := r.faults.count()
	read := &file{path: path}
	doc, err := parseDocument(path, content, r.foldersOf(path))
	if err == nil {
		doc.faults, read.isBlank = r.faults, doc.root == nil
		read.layer, err = readLayer(doc)
	}
	if err == nil && r.faults.count() == faultsBefore {
		if peer := peerByName(path); peer != "" {
			read.notices = []string{printable.Line(path + ": some keys give more here than in " + string(peer) + "; " + importAdvice(peer, path))}
		}
		return read, nil
	}
	if peer := RecognizePeer(path, content); peer != "" && r.faults != nil {
		r.faults.hints = append(r.faults.hints, importAdvice(peer, path))
	} else if fault, ok := errors.AsType[*Error](err); ok && peer != "" {
		err = errorAt(fault.Source, "%s (%s)", fault.Problem, importAdvice(peer, path))
	}
	if err != nil {
		return r.unreadable(path, err)
	}
	return read, nil
}

// unreadable lets [Check] go on to the other files.
func (r *Request) unreadable(path string, err error) (*file, error) {
	if err := r.faults.passOver(err); err != nil {
		return nil, err
	}
	r.faults.lostFile = true
	return &file{layer: &layer{}, path: path}, nil
}

func (r *Request) readFile(path string, limit int64) (*file, error) {
	content, found, err := readRegular(path, limit)
	if err != nil {
		return r.unreadable(path, err)
	}
	if found.missing {
		// Going on would drop the denials of a dotfile that has moved.
		if target, err := os.Readlink(path); err == nil {
			return r.unreadable(path, errorAt(Source(path), "this is a link to %s, which does not exist; mend or remove the link", target))
		}
		return absentFile(path), nil
	}
	read, err := r.parseFile(path, content)
	if err == nil {
		read.state = found
	}
	return read, err
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}

// readStream serves --config <(program).
func (r *Request) readStream(path string) (*file, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, maxFileSize, err)
	}
	defer opened.Close()
	content, err := fsutil.ReadAtMost(opened, 0, maxFileSize)
	if err != nil {
		return nil, fileError(path, maxFileSize, err)
	}
	read, err := r.parseFile(path, content)
	if err != nil {
		return nil, err
	}
	if read.isBlank {
		return nil, errorAt(Source(path), "nothing came through the pipe; did the program that writes the settings fail?")
	}
	read.isStream = true
	return read, nil
}

// readRepository treats the file as hostile. A link may lead to a secret, so
// none is followed out of the project, and nothing behind one is quoted.
func (r *Request) readRepository() (*file, error) {
	if r.Project == "" {
		return absentFile(""), nil
	}
	relative := filepath.Join(".egressbox", "sandbox.json")
	path := filepath.Join(r.Project, relative)
	if _, err := os.Lstat(path); fsutil.IsAbsent(err) || errors.Is(err, syscall.ELOOP) {
		return absentFile(path), nil
	} else if err != nil {
		return nil, fileError(path, maxRepositorySize, err)
	}
	if _, err := os.Stat(path); fsutil.IsAbsent(err) || errors.Is(err, syscall.ELOOP) {
		dangling := absentFile(path)
		dangling.notices = []string{printable.Line(path) + " is ignored, since it is a link that leads nowhere"}
		return dangling, nil
	}
	root, target := hosttrust.Resolve(r.Project).Path, hosttrust.Resolve(path).Path
	if target == filepath.Join(root, relative) {
		return r.readFile(path, maxRepositorySize)
	}
	if !fsutil.Within(target, root) {
		return nil, errorAt(Source(path), "a link leads this file out of the project; put the file itself there, or remove the link")
	}
	discreet := *r
	discreet.faults = nil
	linked, err := discreet.readFile(path, maxRepositorySize)
	if fault, ok := errors.AsType[*Error](err); ok {
		return nil, errorAt(fault.Source, "a link leads to a file that is not valid settings; `egressbox config check --config FILE` says why")
	} else if err != nil {
		return nil, err
	}
	// Else one run could strike out the denials of the next.
	linked.protected = []Path{{Path: target, Source: Source(printable.Line(path))}}
	return linked, nil
}
