// Package descriptors chooses which of its caller's open files a command gets beside its three
// streams. A caller often leaks some, so only those that were asked for go on.
package descriptors

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/fdpass"
)

const (
	first = 3
	last  = 1023
	// most is how many one command may get.
	most = 64
)

var folders = [...]string{"/dev/fd/", "/proc/self/fd/"}

// A Set is laid out as exec.Cmd's ExtraFiles: entry i is descriptor 3+i, or nil.
type Set []*os.File

// Take returns the descriptors that --pass-fd lists, and the pipes and files that are arguments, as after <(…).
// A script gets none by naming it, since its author may not be the caller; a notice says so.
func Take(listed []int, args []string, script *string) (set Set, notices []string, _ error) {
	numbers := slices.Clone(listed)
	for _, arg := range args {
		if number, isPath := asPath(arg); isPath && isInherited(number) && isPipeOrFile(number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	if numbers = slices.Compact(numbers); len(numbers) > most {
		return nil, nil, fmt.Errorf("the command would get %d descriptors beside its streams, and %d is the most; use files", len(numbers), most)
	}
	var files []*os.File
	for _, number := range numbers {
		file, err := take(number)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot pass descriptor %d: %w", number, err)
		}
		files = append(files, file)
	}
	if script != nil {
		args = []string{*script}
	}
	for _, number := range Mentioned(args) {
		notices = append(notices, fmt.Sprintf("the command names descriptor %d, which stays outside; to pass it, add --pass-fd %d", number, number))
	}
	set, err := Place(numbers, files)
	return set, notices, err
}

// Mentioned returns the inherited descriptors, not yet taken, that the words name by a path or a redirection.
func Mentioned(words []string) (numbers []int) {
	for _, word := range words {
		for _, mark := range append(folders[:], "<&", ">&") {
			for _, rest := range strings.Split(word, mark)[1:] {
				number, err := strconv.Atoi(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))])
				if err == nil && !slices.Contains(numbers, number) && isInherited(number) {
					numbers = append(numbers, number)
				}
			}
		}
	}
	return numbers
}

// asPath reads /dev/fd/N, also after an option's name, as in --file=/dev/fd/63, -f/dev/fd/63 and curl's @/dev/fd/63.
func asPath(arg string) (number int, isPath bool) {
	for _, folder := range folders {
		before, after, found := strings.Cut(arg, folder)
		isOption := before == "" || before[0] == '-' || strings.ContainsAny(before[len(before)-1:], "=@:")
		if number, err := strconv.ParseUint(after, 10, 31); found && err == nil && isOption && !strings.ContainsAny(before, " \t\n;&|<>/$`(") {
			return int(number), true
		}
	}
	return 0, false
}

func take(number int) (*os.File, error) {
	switch {
	case number < first || number > last:
		return nil, fmt.Errorf("--pass-fd takes a number from %d to %d", first, last)
	case !isInherited(number):
		return nil, fmt.Errorf("it was not passed to egressbox; open it first, as with %d<FILE", number)
	case isTerminal(number):
		return nil, errors.New("it is a terminal, where the command could answer its own questions; let it use /dev/tty")
	}
	file := adopt(number)
	info, err := file.Stat()
	if err == nil && info.Mode()&fs.ModeDir != 0 {
		err = errors.New("it is a folder, which would lead out of the sandbox; grant the folder with --read or --write")
	}
	return file, err
}

// Place makes a set of files with the given numbers, which must rise.
func Place(numbers []int, files []*os.File) (set Set, _ error) {
	if len(numbers) != len(files) {
		return nil, errors.New("not all descriptors arrived")
	}
	for i, number := range numbers {
		if number < first+len(set) || number > last {
			return nil, fmt.Errorf("cannot pass descriptor %d", number)
		}
		set = append(append(set, make(Set, number-first-len(set))...), files[i])
	}
	return set, nil
}

// Split is the reverse of [Place].
func (s Set) Split() (numbers []int, files []*os.File) {
	for i, file := range s {
		if file != nil {
			numbers, files = append(numbers, first+i), append(files, file)
		}
	}
	return numbers, files
}

// Close is for once the command has them, so that a pipe ends when the command is done with it.
func (s Set) Close() { fdpass.Close(s) }
