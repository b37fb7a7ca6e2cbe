package report

import (
	"errors"
	"os"
)

func inherited(int) (*os.File, error) { return nil, errors.ErrUnsupported }
