// Package fsutil holds small helpers for the host's paths and files.
package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// GlobSpecials are the characters that [EscapeGlob] escapes.
const GlobSpecials = `*?[]{}\`

// Within reports whether path is folder or lies below it. Both are clean, and
// no link is followed. Nothing lies in "".
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && folder != "" && (rest == "" || os.IsPathSeparator(rest[0]) || filepath.Dir(folder) == folder)
}

// IsAbsent reports whether err says that nothing is at a path.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// EscapeGlob returns the doublestar pattern that matches literal alone.
func EscapeGlob(literal string) string {
	var escaped strings.Builder
	for i := range len(literal) {
		if strings.IndexByte(GlobSpecials, literal[i]) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(literal[i])
	}
	return escaped.String()
}

// GlobPrefix returns, unescaped, what comes before the first *, ? or [ of a pattern.
func GlobPrefix(glob string) (literal string, hasWildcard bool) {
	var prefix strings.Builder
	for i := 0; i < len(glob); i++ {
		if glob[i] == '\\' && i+1 < len(glob) {
			i++
		} else if strings.IndexByte("*?[", glob[i]) >= 0 {
			return prefix.String(), true
		}
		prefix.WriteByte(glob[i])
	}
	return prefix.String(), false
}

// Stamp differs once a file has changed. It holds the time of that change, which no program can set back.
func Stamp(info fs.FileInfo) string { return fmt.Sprint(info.Mode(), info.Size(), changeTime(info)) }

// ChangedAt returns when a file's content or mode last changed.
func ChangedAt(info fs.FileInfo) time.Time { return time.Unix(0, changeTime(info)) }
