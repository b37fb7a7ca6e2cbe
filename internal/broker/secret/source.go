// Package secret reads secrets on the host, puts them into requests and takes them out of replies.
package secret

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/egressbox/egressbox/internal/fspath"
)

// MaxSize is the most that a file or a command may give, in bytes.
const MaxSize = 64 << 10

// Clean returns the secret in text, without what editors and shells put around it.
// Its errors never quote the text.
func Clean(text string) (string, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if text == "" {
		return "", errors.New("it is empty")
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("it has several lines or control characters; it must be the secret alone, in UTF-8")
	}
	return text, nil
}

// ReadFile returns the content of a small regular file.
func ReadFile(path string, untrusted Untrusted) ([]byte, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	// A link that a sandbox planted would have us send some other file to the entry's hosts.
	if untrusted.holdsLink(path, fspath.MaxLinks) {
		return nil, errors.New("it is reached through a link that a sandbox could have changed; name the file that it leads to")
	}
	info, err := os.Stat(resolved)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(resolved)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(content) > MaxSize {
		return nil, fmt.Errorf("it is larger than %d KiB", MaxSize>>10)
	}
	return content, err
}
