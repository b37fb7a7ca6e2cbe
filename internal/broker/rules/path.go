package rules

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxPathLength is the longest path that is judged, in bytes as sent.
const maxPathLength = 8 << 10

// A Path is a request's path, decoded and without a trailing slash.
type Path struct {
	// Segments takes an encoded slash for a separator, as some servers do.
	Segments []string
	// whole takes it for part of a segment, as the others do.
	whole []string
}

// ParsePath reads a path as it was sent. It refuses one that servers resolve in different ways.
func ParsePath(escaped string) (Path, error) {
	if len(escaped) > maxPathLength {
		return Path{}, fmt.Errorf("it is longer than %d KiB", maxPathLength>>10)
	}
	if escaped == "" || escaped == "/" {
		return Path{}, nil
	}
	rest, ok := strings.CutPrefix(strings.TrimSuffix(escaped, "/"), "/")
	if !ok {
		return Path{}, errors.New("it does not start with a slash")
	}
	var path Path
	for sent := range strings.SplitSeq(rest, "/") {
		whole, err := url.PathUnescape(sent)
		if err != nil {
			return Path{}, errors.New("it has a bad escape")
		}
		path.whole = append(path.whole, whole)
		for segment := range strings.SplitSeq(whole, "/") {
			if err := checkSegment(segment); err != nil {
				return Path{}, err
			}
			path.Segments = append(path.Segments, segment)
		}
	}
	return path, nil
}

func checkSegment(segment string) error {
	switch {
	case strings.Trim(segment, ". ") == "" && segment != "...":
		return errors.New("it has an empty or dot segment")
	case strings.ContainsAny(segment, `\;`):
		return errors.New("it has a backslash or a semicolon")
	case !utf8.ValidString(segment) || strings.ContainsFunc(segment, unicode.IsControl):
		return errors.New("it has a control character or is not UTF-8")
	}
	for rest, found := segment, true; found; {
		if _, rest, found = strings.Cut(rest, "%"); len(rest) >= 2 && strings.Trim(rest[:2], "0123456789abcdefABCDEF") == "" {
			return errors.New("it is encoded twice")
		}
	}
	return nil
}
