package forgetest

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

type object = map[string]any

func send(w http.ResponseWriter, status int, body object) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, message string) {
	send(w, status, object{"message": message})
}

// serveAPI takes any REST call that the token is good for.
func (f *Forge) serveAPI(w http.ResponseWriter, r *http.Request, token string) {
	var repository string
	if parts := strings.Split(r.URL.Path, "/"); len(parts) > 3 && parts[1] == "repos" {
		repository = parts[2] + "/" + parts[3]
	}
	switch {
	case r.URL.Path == "/graphql":
		f.serveGraphQL(w, r, token)
	case r.Method == http.MethodDelete && r.URL.Path == "/installation/token":
		f.revoke(token)
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodGet && f.may(token, repository, "metadata", false):
		send(w, http.StatusOK, object{"login": "tester", "full_name": repository, "base": object{"ref": "main"}})
	case f.may(token, repository, permissionFor(r.URL.Path), true):
		f.wrote(r.Method + " " + r.URL.Path)
		send(w, http.StatusCreated, object{"number": 1})
	default:
		fail(w, http.StatusForbidden, "Resource not accessible by integration")
	}
}

// permissionFor guesses from a path or a mutation's name.
func permissionFor(write string) string {
	switch write = strings.ToLower(write); {
	case strings.Contains(write, "merge"):
		return "contents"
	case strings.Contains(write, "pull"):
		return "pull_requests"
	case strings.Contains(write, "issue"), strings.Contains(write, "comment"):
		return "issues"
	case strings.Contains(write, "/actions/"):
		return "actions"
	default:
		return "contents"
	}
}

func (f *Forge) serveGraphQL(w http.ResponseWriter, r *http.Request, token string) {
	var request struct{ Query string }
	_ = json.NewDecoder(r.Body).Decode(&request) // an empty query fails below
	document, err := parser.ParseQuery(&ast.Source{Input: request.Query})
	if err != nil || len(document.Operations) == 0 {
		fail(w, http.StatusBadRequest, "Problems parsing the query")
		return
	}
	operation := document.Operations[0]
	for _, selection := range operation.SelectionSet {
		if field, ok := selection.(*ast.Field); ok && operation.Operation == ast.Mutation {
			if !f.may(token, "", permissionFor(field.Name), true) {
				fail(w, http.StatusForbidden, "Resource not accessible by integration")
				return
			}
			f.wrote(field.Name)
		}
	}
	send(w, http.StatusOK, object{"data": fill(object{}, document, operation.SelectionSet)})
}

// fill answers with just the fields that were asked for, as gh insists. All is
// about acme/app, whose issue and pull request 1 are open, and every list is empty.
func fill(answer object, document *ast.QueryDocument, selections ast.SelectionSet) object {
	scalars := object{
		"__typename": "Issue", "id": "ID_1", "number": 1, "name": "app", "login": Owner, "state": "OPEN", "title": "A change",
		"url": "https://github.com/acme/app/pull/1", "viewerPermission": "WRITE", "hasIssuesEnabled": true,
		"mergeStateStatus": "CLEAN", "baseRefName": "main", "headRefName": "topic",
	}
	for _, selection := range selections {
		switch selection := selection.(type) {
		case *ast.InlineFragment:
			fill(answer, document, selection.SelectionSet)
		case *ast.FragmentSpread:
			if fragment := document.Fragments.ForName(selection.Name); fragment != nil {
				fill(answer, document, fragment.SelectionSet)
			}
		case *ast.Field:
			switch selection.Name {
			case "nodes", "edges", "fields":
				answer[selection.Alias] = []object{}
			case "parent":
				answer[selection.Alias] = nil
			case "defaultBranchRef":
				answer[selection.Alias] = object{"name": "main"}
			default:
				answer[selection.Alias] = scalars[selection.Name]
				if len(selection.SelectionSet) > 0 {
					answer[selection.Alias] = fill(object{}, document, selection.SelectionSet)
				}
			}
		}
	}
	return answer
}
