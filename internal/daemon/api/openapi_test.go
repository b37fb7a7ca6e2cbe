package api

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit/apischema"
)

func readDescription(t *testing.T) apischema.Description {
	content, err := files.ReadFile("openapi.json")
	must(t, err)
	return apischema.Read(t, string(content))
}

// A payload shows an optional field only if it is set, so this goes by the types.
func TestDescriptionHasEveryField(t *testing.T) {
	api := readDescription(t)
	var check func(where string, want apischema.Schema, of reflect.Type)
	check = func(where string, want apischema.Schema, of reflect.Type) {
		switch want = api.Resolve(want); {
		case want.Type == "":
			t.Errorf("%s is not described", where)
		case of.Kind() == reflect.Pointer:
			check(where, want, of.Elem())
		case want.Type == "array":
			check(where+"[]", *want.Items, of.Elem())
		case want.Type == "object":
			for _, field := range reflect.VisibleFields(of) {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					check(where+"."+name, want.Properties[name], field.Type)
				}
			}
		}
	}
	for name, of := range map[string]reflect.Type{
		"Question": reflect.TypeFor[approvals.Question](), "Reply": reflect.TypeFor[approvals.Reply](), "Remembered": reflect.TypeFor[approvals.Remembered](),
		"Decision": reflect.TypeFor[runlink.Decision](), "Answered": reflect.TypeFor[answered](),
	} {
		check(name, api.Components.Schemas[name], of)
	}
	activity := api.Paths["/v1/activity"]["get"].Responses["200"].Content["application/json"].Schema
	check("commands", activity.Properties["commands"], reflect.TypeFor[[]recentCommand]())
}

func TestDescriptionHasEveryRouteAndItsGuard(t *testing.T) {
	f := start(t)
	served := map[string]bool{}
	for _, route := range f.routes() {
		if route.path != "/{$}" && !strings.HasPrefix(route.path, "/assets/") {
			served[route.method+" "+route.path] = true
		}
	}
	for path, operations := range apischema.Read(t, f.expect(200, "GET", "/v1/openapi.json", "")).Paths {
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
