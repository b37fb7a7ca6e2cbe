//go:build !linux

package launch

import (
	"errors"
	"os"
)

func openPty(*os.Root) (master, slave *os.File, err error) { return nil, nil, errors.ErrUnsupported }
