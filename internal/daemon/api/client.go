package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/printable"
)

const (
	maxReplySize = 64 << 20
	commandAgent = "egressbox-approvals"
)

// A Client calls the API of this user's serve.
type Client struct {
	url, token string
}

// Find returns a client for the serve that uses stateDir, or [runlink.ErrNoServe].
func Find(stateDir string) (*Client, error) {
	address, err := runlink.ServeAddress(stateDir)
	if err != nil {
		return nil, err
	}
	token, err := readToken(stateDir)
	if err != nil {
		return nil, err
	}
	return &Client{url: baseURL(address), token: token}, nil
}

// Questions returns the open questions. For the next 30 seconds serve counts as connected.
func (c *Client) Questions(ctx context.Context) ([]approvals.Question, error) {
	list, err := call[questionList](ctx, c, http.MethodGet, "/v1/approvals", nil)
	return list.Approvals, err
}

// Answer returns once the answer is in force and saved.
func (c *Client) Answer(ctx context.Context, id string, answer approvals.Reply) error {
	body, err := json.Marshal(answer)
	if err == nil {
		_, err = call[answered](ctx, c, http.MethodPost, "/v1/approvals/"+url.PathEscape(id), body)
	}
	return err
}

// Answers returns the answers that last until their runs end.
func (c *Client) Answers(ctx context.Context) ([]approvals.Remembered, error) {
	list, err := call[answerList](ctx, c, http.MethodGet, "/v1/answers", nil)
	return list.Answers, err
}

// Withdraw returns once the run has forgotten the answer, and closed what it had opened.
func (c *Client) Withdraw(ctx context.Context, id string) error {
	_, err := call[approvals.Remembered](ctx, c, http.MethodDelete, "/v1/answers/"+url.PathEscape(id), nil)
	return err
}

// SignInLink returns a new one-time link to the page.
func (c *Client) SignInLink(ctx context.Context) (string, error) {
	fresh, err := call[signInLink](ctx, c, http.MethodPost, "/v1/sign-in-links", nil)
	return fresh.URL, err
}

func call[T any](ctx context.Context, c *Client, method, path string, body []byte) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("User-Agent", commandAgent)
	// A bare transport takes the token to no proxy, and follows no redirect.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return result, fmt.Errorf("serve at %s does not answer: %w", c.url, err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxReplySize))
	switch response.StatusCode {
	case http.StatusOK:
		if err := decoder.Decode(&result); err != nil {
			return result, fmt.Errorf("cannot read the reply of serve at %s: %w", c.url, err)
		}
		return result, nil
	case http.StatusUnauthorized:
		return result, errors.New("the token has changed since serve started; restart egressbox serve")
	}
	var refused errorBody
	if decoder.Decode(&refused) != nil || refused.Error == "" {
		refused.Error = "serve answered " + response.Status
	}
	return result, errors.New(printable.Line(refused.Error))
}
