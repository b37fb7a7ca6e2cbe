//go:build unix

package fileview

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/egressbox/egressbox/internal/sensitive"
)

func FuzzIncludePatterns(f *testing.F) {
	f.Add("Host *\r\n  include=\"a.d/*.conf\" /b\n# Include c\nInclude")
	f.Fuzz(func(t *testing.T, settings string) {
		patterns := includePatterns(settings+"\nInclude last", "/etc/ssh")
		if len(patterns) == 0 || patterns[len(patterns)-1] != "/etc/ssh/last" ||
			slices.ContainsFunc(patterns, func(pattern string) bool { return !filepath.IsAbs(pattern) }) {
			t.Errorf("got %q", patterns)
		}
	})
}

func FuzzSecretValue(f *testing.F) {
	f.Add("https://a.test/,", " ://@")
	f.Add("://", "/path")
	f.Fuzz(func(t *testing.T, before, after string) {
		if value := before + "db://user:word@a.test" + after; !sensitive.Value(value) {
			t.Errorf("the password in %q would be passed in", value)
		}
	})
}

func FuzzListsID(f *testing.F) {
	f.Add([]byte("root:x:0:0::/root:/bin/sh\n+\n:::\nstaff:x:50:"), 1000)
	f.Fuzz(func(t *testing.T, table []byte, id int) {
		if !listsID(fmt.Appendf(slices.Clone(table), "\nuser:x:%d:\n", id), id) {
			t.Errorf("missed %d after %q", id, table)
		}
	})
}
