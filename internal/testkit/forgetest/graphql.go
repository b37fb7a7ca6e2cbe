package forgetest

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// Pull requests with these numbers differ from the plain, open one. The issue with the first is closed too.
const (
	ClosedNumber  = 2
	DraftNumber   = 3
	BlockedNumber = 4
)

func (f *Forge) serveGraphQL(w http.ResponseWriter, r *http.Request, token string) {
	var request struct {
		Query     string
		Variables struct {
			Number  int
			PR      int `json:"pr_number"`
			TagName string
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // an empty query fails below
	document, err := parser.ParseQuery(&ast.Source{Input: request.Query})
	if err != nil || len(document.Operations) == 0 {
		fail(w, http.StatusBadRequest, "Problems parsing the query")
		return
	}
	operation := document.Operations[0]
	for _, selection := range operation.SelectionSet {
		if field, ok := selection.(*ast.Field); ok && operation.Operation == ast.Mutation {
			if !f.may(token, "", mutationPermissions(field.Name)) {
				send(w, http.StatusOK, object{"errors": []object{{"type": "FORBIDDEN", "message": notAccessible, "path": []string{field.Alias}}}})
				return
			}
			f.wrote(field.Name)
		}
	}
	answer := filler{document, scalarsOf(max(request.Variables.Number, request.Variables.PR, 1))}
	seesDrafts := f.may(token, "", writeContents)
	f.mu.Lock()
	if found := f.findRelease(request.Variables.TagName, seesDrafts); found != nil {
		answer.scalars["databaseId"], answer.scalars["isDraft"] = found.id, found.Draft
	}
	f.mu.Unlock()
	send(w, http.StatusOK, object{"data": answer.fill(object{}, operation.SelectionSet)})
}

func scalarsOf(number int) object {
	scalars := object{
		"__typename": "Issue", "id": "ID_1", "number": number, "name": "app", "login": Owner, "state": "OPEN", "title": "A change",
		"url": fmt.Sprint("https://github.com/acme/app/pull/", number), "viewerPermission": "WRITE", "hasIssuesEnabled": true,
		"mergeStateStatus": "CLEAN", "baseRefName": "main", "headRefName": "topic", "isDraft": number == DraftNumber,
	}
	switch number {
	case ClosedNumber:
		scalars["state"] = "CLOSED"
	case BlockedNumber:
		scalars["mergeStateStatus"] = "BLOCKED"
	}
	return scalars
}

// A filler answers with just the fields that were asked for, as gh insists. All is about acme/app.
type filler struct {
	document *ast.QueryDocument
	scalars  object
}

func (f filler) fill(answer object, selections ast.SelectionSet) object {
	for _, selection := range selections {
		switch selection := selection.(type) {
		case *ast.InlineFragment:
			f.fill(answer, selection.SelectionSet)
		case *ast.FragmentSpread:
			if fragment := f.document.Fragments.ForName(selection.Name); fragment != nil {
				f.fill(answer, fragment.SelectionSet)
			}
		case *ast.Field:
			answer[selection.Alias] = f.value(selection)
		}
	}
	return answer
}

// value leaves every list empty, but for the labels.
func (f filler) value(field *ast.Field) any {
	switch field.Name {
	case "nodes", "edges", "fields", "enumValues", "reactionGroups":
		return []object{}
	case "parent":
		return nil
	case "release":
		if f.scalars["databaseId"] == nil {
			return nil
		}
	case "defaultBranchRef":
		return object{"name": "main"}
	case "label":
		return object{"id": "ID_2", "name": "bug"}
	case "labels":
		labels := f.fill(object{}, field.SelectionSet)
		labels["nodes"] = []object{{"id": "ID_2", "name": "bug"}}
		return labels
	}
	if len(field.SelectionSet) > 0 {
		return f.fill(object{}, field.SelectionSet)
	}
	return f.scalars[field.Name]
}
