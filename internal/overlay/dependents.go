package overlay

import (
	"bufio"
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"path"
	"slices"
)

const dependent = "depends on a blocked change"

// blockDependents blocks what cannot be applied without a blocked step, or would lose a file without it.
func blockDependents(both trees, steps []step) error {
	// Each round follows a chain of renames one link further. Past a limit, nothing is removed or replaced.
	const maxRounds = 8
	held := heldContent{trees: both, whole: map[rawText]bool{}, lines: lineSet{}}
	for round := 0; ; round++ {
		blockByPlace(steps)
		if grown, err := held.add(steps); err != nil || !grown {
			return err
		}
		for i, s := range steps {
			if s.blocked != "" || !s.now.hasContent() || s.now.Content == s.After.Content {
				continue
			}
			if moved, err := held.has(s); err != nil {
				return err
			} else if moved || round == maxRounds {
				steps[i].blocked = dependent
			}
		}
	}
}

// blockByPlace blocks the removal of a folder that a blocked step stays in, and all below a blocked step.
func blockByPlace(steps []step) {
	occupied := map[string]bool{}
	for i := range slices.Backward(steps) {
		s := &steps[i]
		if s.blocked == "" && s.removes() && occupied[string(s.Path)] {
			s.blocked = dependent
		}
		if s.blocked != "" {
			occupied[path.Dir(string(s.Path))] = true
		}
	}
	closed := map[string]bool{}
	for i := range steps {
		s := &steps[i]
		if s.blocked == "" && closed[path.Dir(string(s.Path))] {
			s.blocked = dependent
		}
		if s.blocked != "" {
			closed[string(s.Path)] = s.now.Kind != Folder || s.After.Kind != Folder
		}
	}
}

// heldContent is what blocked steps keep in the overlay.
type heldContent struct {
	trees
	whole map[rawText]bool
	lines lineSet
}

func (h heldContent) add(steps []step) (grown bool, err error) {
	for _, s := range steps {
		if s.blocked == "" || !s.After.hasContent() || h.whole[s.After.Content] {
			continue
		}
		grown, h.whole[s.After.Content] = true, true
		if err := h.lines.add(side{s.After, h.files, string(s.Path)}); err != nil {
			return false, err
		}
	}
	return grown, nil
}

// has reports whether half or more of the project's file would be left only there, as when the run renamed and edited it.
func (h heldContent) has(s step) (bool, error) {
	if h.whole[s.now.Content] || h.lines.full() {
		return true, nil
	}
	staying := lineSet{}
	if err := staying.add(side{s.After, h.files, string(s.Path)}); err != nil {
		return false, err
	}
	var moved int64
	err := side{s.now, h.project, string(s.Path)}.eachLine(func(hash uint64, size int) {
		if h.lines[hash] && !staying[hash] {
			moved += int64(size)
		}
	})
	return moved > 0 && 2*moved >= s.now.Size, err
}

// A lineSet holds the hashes of lines, up to a limit.
type lineSet map[uint64]bool

var lineSeed = maphash.MakeSeed()

func (l lineSet) full() bool { return len(l) >= 2_000_000 }

func (l lineSet) add(file side) error {
	return file.eachLine(func(hash uint64, _ int) {
		if !l.full() {
			l[hash] = true
		}
	})
}

// eachLine visits a file's lines, and long ones in pieces. Indentation and line ends do not count.
func (s side) eachLine(visit func(hash uint64, size int)) error {
	if s.Kind != File {
		return nil
	}
	file, err := s.tree.open(s.name)
	if errors.Is(err, fs.ErrPermission) {
		return nil // nor could the run read it
	} else if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(io.LimitReader(file, s.Size)); ; {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			visit(maphash.Bytes(lineSeed, bytes.TrimSpace(line)), len(line))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}
