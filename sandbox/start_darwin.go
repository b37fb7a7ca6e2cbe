package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
)

const descriptorFolder = "/dev/fd"

func executable() (string, error) { return os.Executable() }

func openConfined(plan Plan, options Options) (*Sandbox, error) {
	switch options.Backend {
	case Auto, Seatbelt, "":
		// Never by way of PATH, where a project could put a program of that name.
		return openSeatbelt("/usr/bin/sandbox-exec", plan, options)
	default:
		return nil, fmt.Errorf("the %s back end does not run on macOS; use auto or seatbelt", options.Backend)
	}
}

// confine is never asked for here: sandbox-exec confines the command, and init stays outside.
func confine(*bufio.Reader, io.Writer) ([]Watch, error) { return nil, errors.ErrUnsupported }

// Seatbelt judges paths, so it has no mount to lose. Nor is init the first process of anything.
type mountWatch struct{}

func newMountWatch([]Watch, io.Writer) (*mountWatch, error) { return nil, errors.ErrUnsupported }
func (*mountWatch) start(io.Writer) <-chan struct{}         { return nil }
func (*mountWatch) hasLostEssential() bool                  { return false }
func (*mountWatch) finish() bool                            { return false }
func suspendAll() func()                                    { return nil }
func isStopped(int) bool                                    { return true }
func killAll() bool                                         { return false }
func (*mountWatch) hasLostNone() bool                       { return true }
func killMarked(uint64)                                     {}
func markChildren(uint64) (uint64, func())                  { return 0, func() {} }

func leaderProgram(int) (path string, file *os.File, err error) {
	if path, err = executable(); err == nil {
		file, err = os.Open(path)
	}
	return path, file, err
}
