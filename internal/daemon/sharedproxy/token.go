package sharedproxy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	minTokenLength   = 16
	maxTokenLength   = 255 // the longest password in SOCKS5
	maxTokenFileSize = 4096

	tokenAdvice = "make one with: openssl rand -hex 32"
)

// readToken drops what editors put around a line. Its errors never quote the file.
func readToken(path string) (string, error) {
	content, err := fsutil.ReadSmall(path, maxTokenFileSize)
	switch {
	case errors.Is(err, fsutil.ErrNotRegular), errors.Is(err, fsutil.ErrTooLarge):
		return "", fmt.Errorf("%s is not a small file with a token in it; %s", path, tokenAdvice)
	case err != nil:
		return "", fmt.Errorf("cannot read the token: %w; %s", err, tokenAdvice)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the token in %s is not one word of ASCII; save it as plain UTF-8, or %s", path, tokenAdvice)
	}
	if len(token) < minTokenLength || len(token) > maxTokenLength {
		return "", fmt.Errorf("the token in %s has %d characters, and needs %d to %d; %s", path, len(token), minTokenLength, maxTokenLength, tokenAdvice)
	}
	return token, nil
}
