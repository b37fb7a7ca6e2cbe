//go:build !linux

package fileview

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// kindOfDevice goes by macOS's names, since its numbers change.
func kindOfDevice(path string, info fs.FileInfo) deviceKind {
	name := strings.ToLower(filepath.Base(path))
	switch {
	case strings.HasPrefix(name, "cu."), strings.HasPrefix(name, "tty."):
		return deviceKind{isKnown: true}
	case info.Mode()&fs.ModeCharDevice == 0, strings.HasPrefix(name, "rdisk"):
		return deviceKind{opens: hostDisks}
	case strings.HasPrefix(name, "tty"), strings.HasPrefix(name, "pty"), name == "console":
		return deviceKind{opens: hostTerminals}
	case name == "mem", name == "kmem", strings.HasPrefix(name, "dtrace"):
		return deviceKind{opens: hostMemory}
	case strings.HasPrefix(name, "bpf"), name == "pf":
		return deviceKind{opens: openNetwork}
	}
	return deviceKind{}
}
