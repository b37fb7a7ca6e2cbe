package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const descriptorFolder = "/dev/fd"

func executable() (string, error) { return os.Executable() }

func startConfined(_ Plan, options Options) (*Sandbox, error) {
	return nil, fmt.Errorf("the %s back end does not run on macOS; use auto or seatbelt", options.Backend)
}

// confine is never ordered here: sandbox-exec confines the command, and init stays outside.
func confine(setup, io.Writer) error { return errors.ErrUnsupported }
