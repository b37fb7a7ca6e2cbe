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
	maxTokens        = 2   // the old and the new
	maxTokenFileSize = 4096

	tokenAdvice = "make one with: openssl rand -hex 32"
)

// readTokens takes a token from each line, without what editors put around it. Its errors never quote the file.
func readTokens(path string) ([]string, error) {
	content, err := fsutil.ReadSmall(path, maxTokenFileSize)
	switch {
	case errors.Is(err, fsutil.ErrNotRegular), errors.Is(err, fsutil.ErrTooLarge):
		return nil, fmt.Errorf("%s is not a small file with a token in it; %s", path, tokenAdvice)
	case err != nil:
		return nil, fmt.Errorf("cannot read the token: %w; %s", err, tokenAdvice)
	}
	var tokens []string
	for line := range strings.Lines(strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")) + "\n") {
		token := strings.TrimSpace(line)
		switch {
		case token == "" && len(tokens) > 0:
			continue
		case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf("the token in %s is not one word of ASCII; save it as plain UTF-8, or %s", path, tokenAdvice)
		case len(token) < minTokenLength || len(token) > maxTokenLength:
			return nil, fmt.Errorf("the token in %s has %d characters, and needs %d to %d; %s", path, len(token), minTokenLength, maxTokenLength, tokenAdvice)
		case len(tokens) == maxTokens:
			return nil, fmt.Errorf("%s has more than %d tokens; keep the one in use and the next, a line each", path, maxTokens)
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}
