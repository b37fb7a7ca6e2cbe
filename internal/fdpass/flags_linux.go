package fdpass

import "golang.org/x/sys/unix"

const receiveFlags, socketFlags = unix.MSG_CMSG_CLOEXEC, unix.SOCK_CLOEXEC
