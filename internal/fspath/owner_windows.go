package fspath

import "io/fs"

// Owner returns -1, as [os.Getuid] does here.
func Owner(fs.FileInfo) int { return -1 }
