package sandbox

import (
	"math"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A sandbox has one user and one group, so the kernel refuses every other id, and tar, cp -a and rsync fail
// where the host lets them keep an owner. Mapping more ids would let a command own, and read, other users' files.
// So the filter sends init the changes that the host would allow. Init says that they succeeded, and counts them.

const (
	sameID = math.MaxUint32 // chown's -1
	// overflowID is how every other user and group shows inside.
	overflowID = 65534
)

// An ownerCall is a system call, and the offset of its argument for the user or the mode. The group's follows.
type ownerCall struct{ number, offset uint32 }

func ownerCalls() (chowns, chmods []ownerCall) {
	chowns = []ownerCall{{unix.SYS_FCHOWN, offsetArgument1}, {unix.SYS_FCHOWNAT, offsetArgument2}}
	chmods = []ownerCall{{unix.SYS_FCHMOD, offsetArgument1}, {unix.SYS_FCHMODAT, offsetArgument2}, {unix.SYS_FCHMODAT2, offsetArgument2}}
	if runtime.GOARCH == "amd64" {
		const chmod, chown, lchown = 90, 92, 94 // arm64 has no such calls, nor names for them
		chowns, chmods = append(chowns, ownerCall{chown, offsetArgument1}, ownerCall{lchown, offsetArgument1}), append(chmods, ownerCall{chmod, offsetArgument1})
	}
	return chowns, chmods
}

// ownerRules returns none for a user who can give a file to no one else on the host either.
func ownerRules() (rules instructions) {
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	if groups, _ := os.Getgroups(); uid != 0 && !slices.Contains(groups, overflowID) {
		return nil
	}
	const nextArgument = offsetArgument2 - offsetArgument1
	allow, ask := instructions{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}}, instructions{bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}}
	chowns, chmods := ownerCalls()
	for _, call := range chowns {
		ofGroup := slices.Concat(instructions{load(call.offset + nextArgument)}, whenAny(allow, sameID, gid), ask)
		otherUser := ask
		if uid != 0 {
			// The kernel tells no group of the user's from another. Only a copy asks for this one; a chgrp by name is left to fail.
			ofGroup, otherUser = slices.Concat(instructions{load(call.offset + nextArgument)}, whenAny(ask, overflowID), allow), allow
		}
		rules = append(rules, whenAny(slices.Concat(instructions{load(call.offset)}, whenAny(ofGroup, sameID, uid), otherUser), call.number)...)
	}
	if uid != 0 {
		return rules
	}
	for _, call := range chmods {
		setsUID := instructions{load(call.offset), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.S_ISUID, SkipFalse: 1}}
		rules = append(rules, whenAny(slices.Concat(setsUID, ask, allow), call.number)...)
	}
	return rules
}

// These are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id     uint64
		_      [2]uint32 // the process, and flags
		number uint32
		_      [15]uint32 // the rest of seccomp_data
	}
	notificationReply struct {
		id    uint64
		_     int64 // the call's result
		errno int32 // negated
		flags uint32
	}
)

// answerOwnerCalls holds no thread while it waits.
func answerOwnerCalls(listener int) error {
	if err := unix.SetNonblock(listener, true); err != nil {
		return err
	}
	calls, err := os.NewFile(uintptr(listener), "seccomp").SyscallConn()
	if err != nil {
		return err
	}
	go calls.Read(func(fd uintptr) bool { //nolint:errcheck // it lasts as long as init
		for {
			// Receiving would block, whatever the descriptor's flags.
			if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err == nil && ready == 0 {
				return false
			} else if err == nil {
				answerOwnerCall(fd)
			}
		}
	})
	return nil
}

// answerOwnerCall ignores failures, which mean that a signal has taken the caller away.
func answerOwnerCall(listener uintptr) {
	var call notification
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
		return
	}
	reply := notificationReply{id: call.id}
	switch chowns, _ := ownerCalls(); {
	case slices.ContainsFunc(chowns, func(each ownerCall) bool { return each.number == call.number }):
		ignoredChowns.Add(1)
	case ignoredChowns.Load() > 0:
		// A program that was to run as another user would run as root, on the host too.
		reply.errno = -int32(unix.EPERM)
	default:
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
}
