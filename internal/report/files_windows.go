package report

import (
	"errors"
	"os"
)

func inherited(int) (*os.File, error) { return nil, errors.ErrUnsupported }

func lock(*os.File) bool { return true }
