//go:build !linux

package procscan

func (*Finder) search(uint64) (pid int, found bool) { return 0, false }
