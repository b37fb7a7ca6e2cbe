// Package apischema holds payloads to serve's OpenAPI description. Unlike a general
// validator it fails on a key that is not described, which is how a description goes stale.
package apischema

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A Description is the part of OpenAPI that ours uses.
type Description struct {
	Paths      map[string]map[string]Operation
	Webhooks   map[string]map[string]Operation
	Components struct {
		Schemas   map[string]Schema
		Responses map[string]Body
	}
}

// An Operation is one method of a route or a webhook.
type Operation struct {
	Security    *[]struct{}
	RequestBody Body
	Responses   map[string]Body
}

// A Body is a request's or a response's.
type Body struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema Schema }
}

// A Schema describes a value.
type Schema struct {
	Ref        string `json:"$ref"`
	Type       string
	Enum       []string
	Required   []string
	Properties map[string]Schema
	Items      *Schema
	OneOf      []Schema
}

// Read parses a description.
func Read(t testing.TB, content string) (d Description) {
	t.Helper()
	if err := json.Unmarshal([]byte(content), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

// CheckResponse fails on a status or a body that is not described, unless the route is not.
func (d Description) CheckResponse(t testing.TB, method, path string, status int, contentType, body string) {
	t.Helper()
	for _, prefix := range []string{"/v1/approvals/", "/v1/answers/"} {
		if strings.HasPrefix(path, prefix) {
			path = prefix + "{id}"
		}
	}
	operation, described := d.Paths[path][strings.ToLower(method)]
	if !described || status == http.StatusRequestHeaderFieldsTooLarge {
		return
	}
	want := operation.Responses[strconv.Itoa(status)]
	if want.Ref != "" {
		want = d.Components.Responses[strings.TrimPrefix(want.Ref, "#/components/responses/")]
	}
	mediaType, _, _ := strings.Cut(contentType, ";")
	if content, found := want.Content[mediaType]; !found {
		t.Errorf("%s: status %d with %s is not described", path, status, mediaType)
	} else if mediaType == "application/json" {
		d.check(t, path, content.Schema, body)
	}
}

// CheckWebhook is for the body of a post of that type.
func (d Description) CheckWebhook(t testing.TB, kind, body string) {
	t.Helper()
	d.check(t, kind, d.Webhooks[kind]["post"].RequestBody.Content["application/json"].Schema, body)
}

// CheckEvent is for a server-sent event.
func (d Description) CheckEvent(t testing.TB, name, data string) {
	t.Helper()
	d.check(t, name, d.Components.Schemas["Event"], fmt.Sprintf(`{"event": %q, "data": %s}`, name, data))
}

func (d Description) check(t testing.TB, where string, want Schema, text string) {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Errorf("%s: %v: %s", where, err, text)
	}
	for _, fault := range d.faults(where, want, value) {
		t.Error(fault)
	}
}

// Resolve follows a reference.
func (d Description) Resolve(schema Schema) Schema {
	if schema.Ref == "" {
		return schema
	}
	return d.Components.Schemas[strings.TrimPrefix(schema.Ref, "#/components/schemas/")]
}

func (d Description) faults(where string, want Schema, value any) (found []string) {
	want = d.Resolve(want)
	if want.OneOf != nil {
		misfits := 0
		for _, choice := range want.OneOf {
			if faults := d.faults(where, choice, value); faults != nil {
				misfits, found = misfits+1, append(found, faults...)
			}
		}
		if misfits == len(want.OneOf)-1 {
			return nil
		}
		return append(found, where+": it does not fit exactly one choice")
	}
	fits := false
	switch value := value.(type) {
	case string:
		fits = want.Type == "string" && (want.Enum == nil || slices.Contains(want.Enum, value))
	case float64:
		fits = want.Type == "integer"
	case bool:
		fits = want.Type == "boolean"
	case []any:
		if fits = want.Type == "array"; fits {
			for _, item := range value {
				found = append(found, d.faults(where+"[]", *want.Items, item)...)
			}
		}
	case map[string]any:
		fits = want.Type == "object" && !slices.ContainsFunc(want.Required, func(key string) bool { return value[key] == nil })
		for key, member := range value {
			if want.Properties != nil {
				found = append(found, d.faults(where+"."+key, want.Properties[key], member)...)
			}
		}
	}
	if !fits {
		found = append(found, fmt.Sprintf("%s: %v does not fit the description %+v", where, value, want))
	}
	return found
}
