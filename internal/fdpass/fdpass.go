// Package fdpass sends open files over a Unix stream socket.
package fdpass

import "os"

// Close closes each file.
func Close(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
