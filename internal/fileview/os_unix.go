//go:build unix

package fileview

import "golang.org/x/sys/unix"

func canRead(path string) bool { return unix.Access(path, unix.R_OK) == nil }
