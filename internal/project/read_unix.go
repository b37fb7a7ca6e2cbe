//go:build unix

package project

import (
	"io/fs"
	"syscall"
)

const carefully = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
