//go:build linux

package fileview

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

func TestAGlobWalksTheTreeOnce(t *testing.T) {
	h := newHost(t, "code/app/x/abababbbba", "code/app/x/key.abababbbba", "code/app/a/b/a/b/a/b/b/b/b/a/key")
	for i := range 50 {
		h.make(fmt.Sprintf("code/app/src/%d/file", i))
	}
	h.fs.GlobsMatchExistingOnly = true
	cost := func(glob string) (entries, lookups int, v *View) {
		b := &builder{View: h.build(), in: h.in, files: hosttrust.Walker{}}
		entries, err := b.walkGlob(h.path("code/app/"+glob), limit{})
		h.must(err)
		return entries, len(b.files), b.View
	}
	oneWalk, oneWalksLookups, _ := cost("**/*.absent")
	for glob, match := range map[string]string{
		"**/" + strings.Repeat("{a,b}", 10):        "x/abababbbba",
		"**/*." + strings.Repeat("{a,b}", 10):      "x/key.abababbbba",
		"**/" + strings.Repeat("{a,b}/", 10) + "*": "a/b/a/b/a/b/b/b/b/a/key",
		"{**/c,**/d,x/**,s*/**}/key.*":             "x/key.abababbbba",
	} {
		entries, lookups, v := cost(glob)
		h.expect(v, "none code/app/"+match, "write code/app/src/1/file")
		if entries > oneWalk || lookups > oneWalksLookups+5 {
			t.Errorf("%s: %d entries and %d look-ups, where one walk takes %d and %d", glob, entries, lookups, oneWalk, oneWalksLookups)
		}
	}
	h.fs.DenyRead = h.paths("code/app/" + strings.Repeat("{a,b}", 11))
	_, err := h.try()
	h.mentions([]string{fmt.Sprint(err)}, "more than 1024 alternatives")
}

func TestGlobsHideWhatTheyMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomPath := func(names ...string) string {
		path := "code/app"
		for range 1 + random.IntN(3) {
			path += "/" + names[random.IntN(len(names))]
		}
		return path
	}
	h := newHost(t)
	for range 40 {
		h.make(randomPath("a", "b", "ab", "Ab", "é", "a*") + "/k.pem")
	}
	h.fs.GlobsMatchExistingOnly = true
	paths := slices.DeleteFunc(listing(h), func(path string) bool { return !strings.Contains(path, "code/app/") })
	for range 200 {
		glob := h.path(randomPath("**", "**", "*", "a", "A*", "*b", "a*b", "?", "[ab]", `a\*`, "é*", "é", "{a,b/*}", "{**,ab}", "{a,}b") + []string{"/*.pem", "/k.{pem,key}", "/?b"}[random.IntN(3)])
		h.fs.DenyRead = h.paths(glob)
		h.fs.DenyRead[0].IsGlob = true
		alternatives, err := expandBraces(glob)
		h.must(err)
		v := h.build()
		for _, path := range paths {
			matches := false
			for name := path; name != h.home; name = filepath.Dir(name) {
				matches = matches || slices.ContainsFunc(alternatives, func(one string) bool { return doublestar.MatchUnvalidated(one, name) })
			}
			if hidden := v.Rules.At(path).Level == access.None; hidden != matches {
				t.Fatalf("%s: %s is hidden: %t", glob, path, hidden)
			}
		}
	}
}

func TestAGlobCoversAFolderThatCanBeListedButNotSearched(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("no folder is locked to root")
	}
	for _, glob := range []string{"**/*.pem", "**/k.pem", "*/*/*.pem"} {
		h := newHost(t, "code/app/a/b/k.pem")
		h.must(os.Chmod(h.path("code/app/a"), 0o400))
		h.fs.DenyRead, h.fs.GlobsMatchExistingOnly = h.paths("code/app/"+glob), true
		h.run(h.build(), `no 'chmod 700 a'; no 'cat a/b/k.pem'; touch f`)
		h.must(os.Chmod(h.path("code/app/a"), 0o700))
	}
}

func BenchmarkBuildWithManyMounts(b *testing.B) {
	for _, count := range []int{1000, 9000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			h := newHost(b)
			for i := range count {
				h.make(fmt.Sprintf("code/app/%d.key/", i))
			}
			h.fs.DenyRead, h.fs.GlobsMatchExistingOnly = h.paths("code/app/*.key"), true
			for b.Loop() {
				h.build()
			}
		})
	}
}
