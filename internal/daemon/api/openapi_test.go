package api

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type description struct {
	Paths      map[string]map[string]operation
	Components struct {
		Schemas   map[string]schema
		Responses map[string]describedResponse
	}
}

type operation struct {
	Security  *[]struct{}
	Responses map[string]describedResponse
}

type describedResponse struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema schema }
}

type schema struct {
	Ref        string `json:"$ref"`
	Type       string
	Enum       []string
	Required   []string
	Properties map[string]schema
	Items      *schema
}

func readDescription(t *testing.T) description {
	content, err := files.ReadFile("openapi.json")
	must(t, err)
	return decode[description](t, string(content))
}

// checkAgainstDescription fails on a status, key, type or value that the description does not give.
func checkAgainstDescription(t *testing.T, response *http.Response, body []byte) {
	t.Helper()
	api := readDescription(t)
	path := response.Request.URL.Path
	if strings.HasPrefix(path, "/v1/approvals/") {
		path = "/v1/approvals/{id}"
	}
	operation, described := api.Paths[path][strings.ToLower(response.Request.Method)]
	if !described || response.StatusCode == http.StatusRequestHeaderFieldsTooLarge {
		return
	}
	want := operation.Responses[strconv.Itoa(response.StatusCode)]
	if want.Ref != "" {
		want = api.Components.Responses[strings.TrimPrefix(want.Ref, "#/components/responses/")]
	}
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	if content, found := want.Content[mediaType]; !found {
		t.Errorf("%s: status %d with %s is not described", path, response.StatusCode, mediaType)
	} else if mediaType == "application/json" {
		api.check(t, path, content.Schema, decode[any](t, string(body)))
	}
}

func (d description) check(t *testing.T, where string, want schema, value any) {
	t.Helper()
	if want.Ref != "" {
		want = d.Components.Schemas[strings.TrimPrefix(want.Ref, "#/components/schemas/")]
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
				d.check(t, where+"[]", *want.Items, item)
			}
		}
	case map[string]any:
		fits = want.Type == "object" && !slices.ContainsFunc(want.Required, func(key string) bool { return value[key] == nil })
		for key, member := range value {
			if want.Properties != nil {
				d.check(t, where+"."+key, want.Properties[key], member)
			}
		}
	}
	if !fits {
		t.Errorf("%s: %v does not fit the description %+v", where, value, want)
	}
}

func TestDescriptionHasEveryRouteAndItsGuard(t *testing.T) {
	f := start(t)
	served := map[string]bool{}
	for _, route := range f.routes() {
		if route.path != "/{$}" && !strings.HasPrefix(route.path, "/assets/") {
			served[route.method+" "+route.path] = true
		}
	}
	for path, operations := range decode[description](t, f.expect(200, "GET", "/v1/openapi.json", "")).Paths {
		for method, operation := range operations {
			method = strings.ToUpper(method)
			if !served[method+" "+path] {
				t.Errorf("%s %s is described but not served", method, path)
			}
			delete(served, method+" "+path)
			refused := f.open(method, path, "", "Authorization", "").StatusCode == http.StatusUnauthorized
			if public := operation.Security != nil; refused == public {
				t.Errorf("%s %s: described as public %v, refused without a token %v", method, path, public, refused)
			}
		}
	}
	if len(served) > 0 {
		t.Errorf("not described: %v", slices.Sorted(maps.Keys(served)))
	}
}

func TestManualHasEveryRoute(t *testing.T) {
	manual := readFile(t, "../../../docs/api.md")
	for _, known := range start(t).routes() {
		if !strings.HasPrefix(known.path, "/assets/") {
			contains(t, manual, "`"+known.method+" "+strings.TrimSuffix(known.path, "{$}"))
		}
	}
}
