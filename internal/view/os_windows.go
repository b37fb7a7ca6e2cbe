package view

import (
	"errors"
	"io/fs"
)

func owner(fs.FileInfo) int { return -1 }

func canRead(string) bool { return true }

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) }
