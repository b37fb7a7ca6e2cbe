//go:build unix

package smallfile

import "syscall"

const noFollow = syscall.O_NOFOLLOW
