package github

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	apiRoot     = "https://api.github.com"
	callTimeout = 15 * time.Second
	// maxReply has room for the description of each repository that comes with a token.
	maxReply = 8 << 20
)

func (a *App) callAsApp(ctx context.Context, method, path string, body *scope, reply any) error {
	// GitHub takes ten minutes at most, by a clock that may differ from ours.
	now := time.Now()
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.id,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(a.key)
	if err != nil {
		return err
	}
	return a.call(ctx, signed, method, path, body, reply)
}

// call follows no redirect, and its errors hold nothing of a reply's body.
func (a *App) call(ctx context.Context, bearer, method, path string, body *scope, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, apiRoot+path, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "egressbox")
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("cannot reach GitHub: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("GitHub answered %s %s with status %d%s", method, path, response.StatusCode, hints[response.StatusCode])
	}
	if reply != nil && json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(reply) != nil {
		return fmt.Errorf("GitHub's answer to %s %s cannot be read", method, path)
	}
	return nil
}

// hints say what to check after a status.
var hints = map[int]string{
	http.StatusUnauthorized:        "; check appId, privateKeyFile and this machine's clock",
	http.StatusNotFound:            "; check installationId",
	http.StatusUnprocessableEntity: "; check that the App is installed on each of the run's repositories",
}
