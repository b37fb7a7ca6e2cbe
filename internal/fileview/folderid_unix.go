//go:build unix

package fileview

import "golang.org/x/sys/unix"

// changeTime is in the units of [folderID.Born], and 0 if it is unknown.
func changeTime(path string) int64 {
	var info unix.Stat_t
	if unix.Lstat(path, &info) != nil {
		return 0
	}
	return info.Ctim.Nano()
}
