package project

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	maxIndexSize = 1 << 30 // bounds an index that a sandbox has filled
	// maxPathBytes bounds the paths read from it. In version 4 each repeats the start of the last, at no cost in the file.
	maxPathBytes = 256 << 20

	// An entry starts with ten 32-bit numbers, of which the seventh is the mode.
	statSize, modeOffset = 40, 24
	gitlinkType          = 0o16
	extendedFlag         = 0x4000
	nameLengthMask       = 0xfff
)

// Gitlinks returns the paths at which git looks for a submodule, from the index in a
// git folder: .gitmodules has no say in that. A damaged index gives those before the damage.
func Gitlinks(gitDir string) ([]string, error) { return indexPaths(gitDir, false) }

func indexPaths(gitDir string, all bool) ([]string, error) {
	hashSize := 20
	for _, folder := range []string{gitDir, filepath.Dir(filepath.Dir(gitDir))} { // the second is for a linked worktree
		if slices.ContainsFunc(readConfig(filepath.Join(folder, "config")), func(s Setting) bool { return s.is("extensions", "objectformat") && s.Value == "sha256" }) {
			hashSize = 32
		}
	}
	paths, shared, err := readIndex(filepath.Join(gitDir, "index"), hashSize, all)
	if shared != "" {
		// In a split index, an entry with no name replaces one of the shared part, which may be any.
		var more []string
		more, _, err = readIndex(filepath.Join(gitDir, "sharedindex."+shared), hashSize, all || slices.Contains(paths, ""))
		paths = append(paths, more...)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return !filepath.IsLocal(path) }), err
}

func readIndex(path string, hashSize int, all bool) (paths []string, shared string, _ error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if fsutil.IsAbsent(err) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxIndexSize {
		return nil, "", errors.New(path + " is not a plain file of at most 1 GiB")
	}
	in := bufio.NewReaderSize(file, 32<<10)
	paths, isTooLarge := parseIndex(in, hashSize, all)
	if isTooLarge {
		return paths, "", fmt.Errorf("%s lists more than %d MiB of paths", path, maxPathBytes>>20)
	}
	return paths, sharedPart(in, hashSize), nil
}

// sharedPart reads the extensions after the entries, for the id of the other part of a split index.
func sharedPart(in *bufio.Reader, hashSize int) string {
	for head := make([]byte, 8); ; {
		if _, err := io.ReadFull(in, head); err != nil {
			return ""
		}
		if id, err := in.Peek(hashSize); err == nil && string(head[:4]) == "link" {
			return hex.EncodeToString(id)
		}
		_, _ = in.Discard(int(binary.BigEndian.Uint32(head[4:]))) // the next read sees the end
	}
}

// parseIndex reads versions 2 to 4 of git's index.
func parseIndex(in *bufio.Reader, hashSize int, all bool) (paths []string, isTooLarge bool) {
	head := make([]byte, statSize+hashSize+2)
	if _, err := io.ReadFull(in, head[:12]); err != nil || string(head[:4]) != "DIRC" {
		return nil, false
	}
	isCompressed := binary.BigEndian.Uint32(head[4:]) == 4
	var name []byte
	var pathBytes int
	for range binary.BigEndian.Uint32(head[8:]) {
		if _, err := io.ReadFull(in, head); err != nil {
			break
		}
		flags, size, kept := binary.BigEndian.Uint16(head[len(head)-2:]), len(head), 0
		if flags&extendedFlag != 0 {
			skipped, _ := in.Discard(2)
			size += skipped
		}
		if isCompressed {
			kept = max(0, len(name)-readOffset(in))
		}
		var ok bool
		if name, ok = readName(in, name[:kept], int(flags&nameLengthMask)); !ok {
			break
		}
		if !isCompressed {
			_, _ = in.Discard(7 - (size+len(name))%8) // the next read sees the end
		}
		if all || binary.BigEndian.Uint32(head[modeOffset:])>>12&0xf == gitlinkType {
			path, _, _ := bytes.Cut(name, []byte{0})
			if pathBytes += len(path); pathBytes > maxPathBytes {
				return paths, true
			}
			paths = append(paths, string(path))
		}
	}
	return paths, false
}

// readName appends the rest of a name, and drops the NUL after it. Like git, it believes a length that fits the flags.
func readName(in *bufio.Reader, name []byte, length int) ([]byte, bool) {
	var rest []byte
	var err error
	if length == nameLengthMask {
		rest, err = in.ReadSlice(0)
	} else if rest, err = in.Peek(max(0, length-len(name)) + 1); err == nil {
		_, err = in.Discard(len(rest))
	}
	if err != nil || len(name)+len(rest) > in.Size() {
		return nil, false
	}
	return append(name, rest[:len(rest)-1]...), true
}

// readOffset reads git's own kind of variable-length number.
func readOffset(in io.ByteReader) (offset int) {
	for range 4 {
		next, _ := in.ReadByte() // the next read sees the end
		if offset = offset<<7 | int(next&0x7f); next&0x80 == 0 {
			break
		}
		offset++
	}
	return offset
}
