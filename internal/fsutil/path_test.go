//go:build unix

package fsutil

import (
	"testing"
)

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/", "/"}: true,
		{"/ab", "/a"}: false, {"/", "/a"}: false, {"/a", ""}: false, {"", ""}: false, {"a", "/"}: false,
	} {
		if Within(pair[0], pair[1]) != want {
			t.Errorf("Within(%q, %q) is not %v", pair[0], pair[1], want)
		}
	}
}
