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
	"strings"
	"time"
	"unicode/utf16"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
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

// PrintQuestions writes questions for a terminal, or as the API's JSON.
func PrintQuestions(out io.Writer, questions []approvals.Question, asJSON bool) error {
	if asJSON {
		return printJSON(out, questionList{append([]approvals.Question{}, questions...)})
	}
	var text strings.Builder
	if len(questions) == 0 {
		text.WriteString("No question is open. For the next 30 seconds, new ones will wait for an answer.\n")
	}
	for i, question := range questions {
		if i > 0 {
			text.WriteString("\n")
		}
		describeQuestion(&text, question)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func printJSON[T any](out io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(out, toASCII(string(encoded)))
	}
	return err
}

// toASCII escapes what JSON may leave as it is, and a terminal would act on, such as U+009B.
func toASCII(encoded string) string {
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(encoded)) {
		if unit > '~' {
			fmt.Fprintf(&text, `\u%04x`, unit)
		} else {
			text.WriteByte(byte(unit))
		}
	}
	return text.String()
}

func describeQuestion(text *strings.Builder, question approvals.Question) {
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(text, "  %-11s%s\n", name, printable.Line(value))
		}
	}
	id := printable.Line(question.ID)
	fmt.Fprintf(text, "%s  (%s left)\n", id, max(0, time.Until(question.ExpiresAt)).Round(time.Second))
	answers := "once|deny"
	if question.Kind == approvals.KindNetwork {
		field("connect to", policy.Target{Host: question.Host, Port: question.Port}.String())
		field("rule", question.Rule)
		answers = "once|run|save|save-project|deny|save-deny"
	}
	field("command", question.Command)
	field("action", question.Action)
	field("repository", question.Repository)
	field("refs", printable.Command(question.Refs))
	if len(question.Dangers) > 0 {
		field("DANGER", question.Detail)
	} else {
		field("why", question.Detail)
	}
	if program := question.Program; program != nil {
		field("program", program.String())
		field("in", program.Dir)
		field("", "(by its own account, which can be false)")
	}
	field("sandbox", strings.TrimSpace(question.Sandbox.ID+" "+question.Sandbox.Name))
	field("running", printable.Command(question.Sandbox.Command))
	field("project", question.Sandbox.Project)
	field("answer", "egressbox approvals answer "+id+" "+answers)
}
