// Package secret reads secrets on the host, puts them into requests and takes them out of replies.
package secret

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// maxSize is the most that a file or a command may give, in bytes.
const maxSize = 64 << 10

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
	if untrusted.holdsLink(path, fsutil.MaxLinks) {
		return nil, errors.New("it is reached through a link that a sandbox could have changed; name the file that it leads to")
	}
	content, err := fsutil.ReadSmall(resolved, maxSize)
	if errors.Is(err, fsutil.ErrTooLarge) {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSize>>10)
	}
	return content, err
}
