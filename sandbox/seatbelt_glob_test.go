package sandbox

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

func TestGlobExpression(t *testing.T) {
	for glob, paths := range map[string]map[string]bool{
		"/p/**/.env":   {"/p/.env": true, "/p/a/b/.ENV": true, "/p/a\nb/.env/in": true, "/p/xenv": false, "/p/.envy": false, "/q/p/.env": false},
		"/p/*.pem":     {"/p/a.pem": true, "/P/.Pem": true, "/p/a/b.pem": false},
		"/p/k?y":       {"/p/key": true, "/p/ke\u0301y": true, "/p/k/y": false, "/p/keey": false},
		"/p/[a-c-]1":   {"/p/B1": true, "/p/-1": true, "/p/d1": false},
		"/p/[!.]*":     {"/p/a": true, "/p/.a": false},
		"/p/caf\u00e9": {"/p/cafe\u0301": true, "/p/CAF\u00c9": true, "/p/cafe": false},
		`/p/\*(a|b)+`:  {"/p/*(a|b)+": true, "/p/xa": false},
		"/p/d/**":      {"/p/d": true, "/p/d/x/y": true, "/p/dx": false},
	} {
		expression, err := globExpression(glob)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range paths {
			if regexp.MustCompile(expression).MatchString(name) != want {
				t.Errorf("%s, as %s: want %v for %q", glob, expression, want, name)
			}
		}
	}
}

// Whatever a glob matches on Linux, it has to deny on macOS.
func FuzzGlobExpression(f *testing.F) {
	f.Add("p/**/[a-c]?*.k\\[y", "p/x/bé1.k[y")
	f.Add("[!a-]/[^_]", "é/b")
	f.Fuzz(func(t *testing.T, glob, name string) {
		glob, name = path.Clean("/"+glob), path.Clean("/"+name)
		expression, err := globExpression(glob)
		if err != nil || len(glob) > 200 {
			return
		}
		compiled, err := regexp.Compile(expression)
		if err != nil {
			t.Fatal(err)
		}
		// Seatbelt judges no look-up of / by a glob, and a character is one only once it is composed.
		judged := name != "/" && norm.NFC.IsNormalString(glob) && !strings.Contains(glob, "\uFFFD")
		if matched, _ := doublestar.Match(glob, name); matched && judged && !compiled.MatchString(name) {
			t.Errorf("%q matches %q, but %s does not", glob, name, expression)
		}
	})
}
