package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const maxPathLength = 4096

// anchor splits text into the folder that it starts from and the rest. The
// folder is empty for an absolute path.
func anchor(text, home, base string) (folder, rest string, err error) {
	switch {
	case len(text) > maxPathLength:
		return "", "", fmt.Errorf("a path is at most %d bytes long", maxPathLength)
	case text == "":
		return "", "", errors.New(`the path is empty; "." is the folder itself`)
	case text == "~" || text[0] == '~' && os.IsPathSeparator(text[1]):
		return home, text[1:], nil
	case text[0] == '~':
		return "", "", fmt.Errorf(`%.80q: only "~/" stands for a home folder; write the path in full, or start it with "./"`, text)
	case filepath.IsAbs(text):
		return "", text, nil
	default:
		return base, text, nil
	}
}

// absolute returns "" for a relative path when there is no base.
func absolute(text, home, base string) (string, error) {
	folder, rest, err := anchor(text, home, base)
	if joined := filepath.Join(folder, rest); err == nil && filepath.IsAbs(joined) {
		return joined, nil
	}
	return "", err
}

// checkWritten refuses the slips after which a path in a file would silently name nothing.
func checkWritten(text string) error {
	switch {
	case strings.TrimSpace(text) != text:
		return fmt.Errorf("%.80q has a space at one end; remove it", text)
	case strings.HasPrefix(text, "$") || strings.Contains(text, "${"):
		return fmt.Errorf(`%.80q: variables are not expanded; use "~/" for the home folder, or a path relative to the project`, text)
	}
	return nil
}

// grantShape is a path that is never a glob, but may be written as folder/**.
func grantShape() shape[[]Path] {
	return refined(plainText(), func(n node, text string) ([]Path, error) {
		folder := grantedFolder(text)
		if strings.ContainsAny(folder, "*?") {
			return nil, n.errorf("%.80q: globs work only in the deny lists; name the folder, which grants all below it", text)
		}
		return literalPath(n, folder, n.doc.project)
	})
}

// grantedFolder reads folder/** as the folder.
func grantedFolder(text string) string {
	if filepath.Base(text) == "**" {
		return cmp.Or(text[:strings.LastIndex(text, "**")], ".")
	}
	return text
}

// writtenPath is [absolute] for a path that a file holds.
func writtenPath(n node, text, base string) (string, error) {
	full, err := absolute(text, n.doc.home, base)
	if err := cmp.Or(err, checkWritten(text)); err != nil {
		return "", n.errorf("%v", err)
	}
	return full, nil
}

func literalPath(n node, text, base string) ([]Path, error) {
	full, err := writtenPath(n, text, base)
	if full == "" {
		return nil, err
	}
	return []Path{{Path: full, Source: n.source()}}, nil
}

// denialShape is a path or a glob.
func denialShape() shape[[]Path] {
	return refined(plainText(), func(n node, text string) ([]Path, error) {
		if strings.HasPrefix(text, "!") {
			return nil, n.errorf(`%.80q: a deny list has no exceptions; for a name that starts with "!", write "./!"`, text)
		}
		paths, err := deniedPaths(n, filepath.ToSlash(text), cmp.Or(n.doc.project, n.doc.workDir))
		if err == nil {
			paths = append(paths, otherSpellings(n, filepath.ToSlash(text))...)
		}
		for i := range paths {
			paths[i].ofWorkDir = n.doc.project == "" && text[0] != '~' && !filepath.IsAbs(text)
		}
		return paths, err
	})
}

// otherSpellings covers é as one character and as two, which look alike and are different names on Linux.
func otherSpellings(n node, text string) (paths []Path) {
	for _, other := range []string{norm.NFC.String(text), norm.NFD.String(text)} {
		if other == text {
			continue
		}
		respelled, _ := deniedPaths(n, other, cmp.Or(n.doc.project, n.doc.workDir)) // one that has grown too long names nothing
		for _, each := range respelled {
			if _, err := os.Lstat(each.Path); each.IsGlob || err == nil {
				paths = append(paths, each)
			}
		}
	}
	return paths
}

func deniedPaths(n node, text, base string) ([]Path, error) {
	plain, isGlob := unescapeGlob(text)
	asWritten, err := literalPath(n, plain, base)
	if !isGlob || asWritten == nil {
		return asWritten, err
	}
	folder, rest, err := anchor(text, n.doc.home, base)
	if err != nil {
		return nil, n.errorf("%v", err)
	}
	glob := func(rest string) Path {
		return Path{Path: path.Join(fsutil.EscapeGlob(filepath.ToSlash(folder)), rest), IsGlob: true, Source: n.source()}
	}
	if !doublestar.ValidatePattern(glob(rest).Path) {
		return nil, n.errorf(`the glob %.80q has an unclosed [ or {; write \\[ for the character itself`, text)
	}
	// Names such as app/[id] are common, so both readings are denied.
	if !strings.ContainsAny(text, "*?") {
		return append(asWritten, glob(rest)), nil
	}
	names := strings.Split(rest, "/")
	for i, name := range names {
		if strings.Contains(name, "[") && !strings.ContainsAny(name, `*?{}\`) {
			names[i] = fsutil.EscapeGlob(name)
		}
	}
	return slices.Compact([]Path{glob(rest), glob(strings.Join(names, "/"))}), nil
}

func unescapeGlob(text string) (plain string, isGlob bool) {
	var unescaped strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte(fsutil.GlobSpecials, text[i+1]) >= 0 {
			i++
		} else if strings.IndexByte("*?[{", text[i]) >= 0 {
			isGlob = true
		}
		unescaped.WriteByte(text[i])
	}
	return unescaped.String(), isGlob
}

// hostFileShape is a file that egressbox itself reads. It is relative to the
// settings file and not to the project, which a sandbox can write.
func hostFileShape(text shape[string]) shape[string] {
	return refined(text, func(n node, name string) (string, error) {
		if name == "" {
			return "", nil
		}
		return writtenPath(n, name, n.doc.own)
	})
}

// hostCommandShape is a command that runs outside the sandbox. A path to its program is as in hostFileShape.
func hostCommandShape() shape[[]string] {
	return refined(listOf(plainText()), func(n node, words []string) (_ []string, err error) {
		switch {
		case len(words) == 0:
			return nil, nil
		case words[0] == "":
			return nil, n.errorf("the first word must name a program")
		case filepath.Base(words[0]) != words[0]:
			if words[0], err = absolute(words[0], n.doc.home, n.doc.own); err != nil {
				return nil, n.errorf("%v", err)
			}
		}
		return words, nil
	})
}
