package fileview

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func kindOfDevice(path string, info fs.FileInfo) deviceKind {
	if info.Mode()&fs.ModeCharDevice == 0 {
		return deviceKind{opens: hostDisks}
	}
	number := info.Sys().(*syscall.Stat_t).Rdev
	major, minor := unix.Major(number), unix.Minor(number)
	subsystem, _ := os.Readlink(fmt.Sprintf("/sys/dev/char/%d:%d/subsystem", major, minor))
	return kindOfCharacterDevice(filepath.Base(path), filepath.Base(subsystem), major, minor)
}

// kindOfCharacterDevice goes by the kernel's fixed numbers, and by names where it hands them out at boot.
func kindOfCharacterDevice(name, subsystem string, major, minor uint32) deviceKind {
	const memory, consoles, misc = 1, 4, 10
	isMisc := func(number uint32) bool { return major == misc && minor == number }
	switch {
	case major == memory && (minor == 3 || minor == 5 || minor >= 7 && minor <= 9): // null, zero, full and the random ones
		return deviceKind{isKnown: true}
	case major == memory, major == 202, isMisc(144), isMisc(231), name == "userfaultfd": // msr, nvram, snapshot
		return deviceKind{opens: hostMemory}
	case major == consoles && minor < 64, major == 2, major == 3, major == 5, major == 7, major == 29, major == 229, major >= 128 && major <= 143:
		return deviceKind{opens: hostTerminals}
	case major == 13, isMisc(223), isMisc(239), subsystem == "hidraw": // input, uinput, uhid
		return deviceKind{opens: hostInput}
	case major == 9, major == 21, major == 90, major == 162, isMisc(234), isMisc(236), isMisc(237), // tapes, SCSI, flash, raw; btrfs, mapper, loop
		strings.HasPrefix(subsystem, "nvme"), subsystem == "bsg", subsystem == "dax":
		return deviceKind{opens: hostDisks}
	case isMisc(241), name == "vsock", name == "vmci":
		return deviceKind{opens: openNetwork}
	case isMisc(229), isMisc(200): // fuse, tun
		return deviceKind{isKnown: true, needsNamespace: true}
	}
	isGPU := major == 226 || major == 195 || major == 261 || strings.HasPrefix(name, "nvidia") || name == "kfd" || name == "dxg"
	isSoundOrCamera, isUSBSerial := major == 116 || major == 81, major == 166 || major == 188
	return deviceKind{isKnown: isGPU || isSoundOrCamera || isUSBSerial || isMisc(232)} // kvm
}
