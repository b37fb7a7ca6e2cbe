package overlay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// A Kind is a kind of file. The empty Kind means that nothing is there.
type Kind string

// The kinds.
const (
	File    Kind = "file"
	Folder  Kind = "folder"
	Symlink Kind = "symlink"
	Special Kind = "special" // a FIFO, socket or device
)

func kindOf(info fs.FileInfo) Kind {
	switch {
	case info == nil:
		return ""
	case info.IsDir():
		return Folder
	case info.Mode().IsRegular():
		return File
	case info.Mode()&fs.ModeSymlink != 0:
		return Symlink
	default:
		return Special
	}
}

// A state is all that counts of one path. The zero state is absence.
type state struct {
	Kind Kind `json:"kind,omitempty"`
	// Mode holds permissions only, so no set-id bit is ever applied.
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	// Content is a file's SHA-256 or a link's target.
	Content rawText `json:"content,omitempty"`
}

// hasContent reports whether there are bytes to lose.
func (s state) hasContent() bool { return s.Size > 0 || s.Kind == Symlink }

// A stamp changes whenever its file does.
type stamp struct {
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"mtime"`
	Changed  int64  `json:"ctime"`
}

var errNoFolder = errors.New("it is not a folder")

// A tree reaches paths below one folder through no link at all, not even one that
// stays inside, and only by their exact spelling. Paths have slashes, and "." is the top.
// It keeps the last chain of folders open, so visiting in order is cheap.
type tree struct{ chain []*openFolder }

type openFolder struct {
	name  string
	root  *os.Root
	names map[string]bool // read on first use
}

func openTree(folder string) (*tree, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	return &tree{[]*openFolder{{root: root}}}, nil
}

func (t *tree) close() { t.keep(0) }

func (t *tree) keep(levels int) {
	for _, folder := range t.chain[levels:] {
		_ = folder.root.Close()
	}
	t.chain = t.chain[:levels]
}

// forget drops what has been read, so that later looks see the present.
func (t *tree) forget() {
	t.keep(1)
	t.chain[0].names = nil
}

// enter returns a folder, which stays open until the tree is next used.
func (t *tree) enter(folder string) (*openFolder, error) {
	var names []string
	if folder != "." {
		names = strings.Split(folder, "/")
	}
	shared := 0
	for shared < len(names) && shared+1 < len(t.chain) && t.chain[shared+1].name == names[shared] {
		shared++
	}
	t.keep(shared + 1)
	for _, name := range names[shared:] {
		parent := t.chain[len(t.chain)-1]
		info, _, err := parent.lstat(name)
		if err != nil {
			return nil, err
		}
		if kindOf(info) != Folder {
			return nil, fmt.Errorf("%q: %w", folder, errNoFolder)
		}
		root, err := parent.root.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		if opened, err := root.Stat("."); err != nil || !os.SameFile(info, opened) {
			return nil, errors.Join(replaced(folder), err, root.Close())
		}
		t.chain = append(t.chain, &openFolder{name: name, root: root})
	}
	return t.chain[len(t.chain)-1], nil
}

// statFolder describes the very folder that the paths below it are then read from.
func (t *tree) statFolder(folder string) (fs.FileInfo, error) {
	opened, err := t.enter(folder)
	if err != nil {
		return nil, err
	}
	return opened.root.Stat(".")
}

func replaced(name string) error { return fmt.Errorf("%q changed while it was in use", name) }

func (l *openFolder) readNames() error {
	if l.names != nil {
		return nil
	}
	folder, err := l.root.Open(".")
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(names) > maxEntries {
		return fmt.Errorf("a folder holds more than %d files", maxEntries)
	}
	l.names = make(map[string]bool, len(names))
	for _, name := range names {
		l.names[name] = true
	}
	return nil
}

// lstat returns nil if name is absent. alias says that the file system then
// takes it for another name, as one that ignores case does.
func (l *openFolder) lstat(name string) (info fs.FileInfo, alias bool, err error) {
	info, err = l.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err == nil {
		err = l.readNames()
	}
	if err != nil || !l.names[name] {
		return nil, err == nil, err
	}
	return info, false, nil
}

func (t *tree) lstat(name string) (info fs.FileInfo, alias bool, err error) {
	parent, err := t.enter(path.Dir(name))
	if errors.Is(err, errNoFolder) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	return parent.lstat(path.Base(name))
}

// list returns the sorted paths in a folder, and none if it is no folder.
func (t *tree) list(folder string) ([]string, error) {
	opened, err := t.enter(folder)
	if errors.Is(err, errNoFolder) {
		return nil, nil
	}
	if err == nil {
		err = opened.readNames()
	}
	if err != nil {
		return nil, err
	}
	paths := slices.Sorted(maps.Keys(opened.names))
	for i, name := range paths {
		paths[i] = path.Join(folder, name)
	}
	return paths, nil
}

// each visits what list returns, and stops at the first error.
func (t *tree) each(folder string, visit func(name string) error) error {
	names, err := t.list(folder)
	for i := 0; err == nil && i < len(names); i++ {
		err = visit(names[i])
	}
	return err
}

// open opens a file or folder for reading, and never waits on a FIFO.
func (t *tree) open(name string) (*os.File, error) {
	parent, err := t.enter(path.Dir(name))
	if err != nil {
		return nil, err
	}
	info, err := parent.root.Lstat(path.Base(name))
	if err != nil {
		return nil, err
	}
	if kind := kindOf(info); kind != File && kind != Folder {
		return nil, replaced(name)
	}
	file, err := parent.root.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) {
		return nil, errors.Join(replaced(name), err, file.Close())
	}
	return file, nil
}

func (t *tree) readlink(name string) (string, error) {
	parent, err := t.enter(path.Dir(name))
	if err != nil {
		return "", err
	}
	return parent.root.Readlink(path.Base(name))
}

func (t *tree) chmod(name string, mode fs.FileMode) error {
	parent, err := t.enter(path.Dir(name))
	if err != nil {
		return err
	}
	return parent.root.Chmod(path.Base(name), mode)
}

// current returns a path's state now. alias is as in lstat.
func (t *tree) current(name string) (now state, alias bool, err error) {
	info, alias, err := t.lstat(name)
	if err == nil {
		now, err = t.read(name, info)
	}
	return now, alias, err
}

// changedSince reports whether a file or link is no longer as info describes it. Reading a large one takes time.
func (t *tree) changedSince(name string, info fs.FileInfo) bool {
	if info == nil || info.IsDir() {
		return false
	}
	now, _, err := t.lstat(name)
	return err != nil || now == nil || stampOf(now) != stampOf(info)
}

// read returns the state of the path that info describes.
func (t *tree) read(name string, info fs.FileInfo) (state, error) {
	switch kind := kindOf(info); kind {
	case Folder:
		return state{Kind: Folder, Mode: info.Mode().Perm()}, nil
	case Symlink:
		target, err := t.readlink(name)
		return state{Kind: Symlink, Content: rawText(target)}, err
	case File:
		digest, err := t.copyTo(io.Discard, name, info.Size())
		if errors.Is(err, fs.ErrPermission) {
			digest, err = rawText(fmt.Sprint("unreadable ", stampOf(info))), nil
		}
		return state{Kind: File, Mode: info.Mode().Perm(), Size: info.Size(), Content: digest}, err
	default:
		return state{Kind: kind}, nil
	}
}

// copyTo copies at most size bytes of a file, and returns their digest.
func (t *tree) copyTo(out io.Writer, name string, size int64) (rawText, error) {
	file, err := t.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	_, err = io.Copy(io.MultiWriter(digest, out), io.LimitReader(file, size))
	return rawText(hex.EncodeToString(digest.Sum(nil))), err
}

// comparePaths puts a folder directly before all that is in it.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}
