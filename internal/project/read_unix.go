//go:build unix

package project

import "syscall"

const carefully = syscall.O_NOFOLLOW | syscall.O_NONBLOCK
