// Package secret reads secrets on the host, puts them into requests and takes them out of replies.
package secret

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
	"unicode"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// maxSize is the most that a file or a command may give, in bytes.
const maxSize = 64 << 10

// commandTimeout leaves time to unlock a password manager.
const commandTimeout = time.Minute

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

// Output returns what a command prints on the host. Its standard error is dropped, since it may hold the secret.
func Output(ctx context.Context, host hosttrust.Host, words []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output, _, err := host.Output(ctx, hosttrust.Command{Words: words, MaxOutput: maxSize, Interactive: true})
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("it did not finish (the limit is %v): %w", commandTimeout, ctx.Err())
	case errors.As(err, new(*exec.ExitError)):
		return "", fmt.Errorf("%w; run it yourself to see why", err)
	case err != nil:
		return "", err
	}
	return string(output), nil
}

// ReadFile returns the content of a small regular file.
func ReadFile(path string, trust hosttrust.Record) ([]byte, error) {
	way := hosttrust.Resolve(path)
	// A link that a sandbox planted would have us send some other file to the entry's hosts.
	if trust.PlantedLink(way) != "" {
		return nil, errors.New("it is reached through a link that a sandbox could have changed; name the file that it leads to")
	}
	content, err := fsutil.ReadSmall(way.Path, maxSize)
	if errors.Is(err, fsutil.ErrTooLarge) {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSize>>10)
	}
	return content, err
}
