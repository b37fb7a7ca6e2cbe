package github

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

const (
	maxGraphQLTokens = 50_000 // a longer query is refused
	maxMutations     = 100
)

// ClassifyGraphQL returns the writes of every operation in a request, whichever
// of them the request selects.
func ClassifyGraphQL(request Object) ([]Write, error) {
	query := request.Get("query").Text()
	// Parsers disagree on whether these end a comment.
	if strings.ContainsFunc(strings.ReplaceAll(query, "\r\n", "\n"), func(c rune) bool { return c < ' ' && c != '\n' && c != '\t' }) {
		return nil, errors.New("its query has a control character")
	}
	// They disagree too on where such a block string ends.
	if strings.Contains(query, `""""`) || strings.Contains(query, `\"""`) {
		return nil, errors.New("its query has an ambiguous block string; pass the text as a variable")
	}
	// GitLab runs the queries under "_json" instead.
	if !request.HasOnly("query", "variables", "operationName", "extensions") {
		return nil, errors.New("its body has a key that is not GraphQL's")
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: query}, maxGraphQLTokens)
	if err != nil || len(document.Operations) == 0 {
		return nil, fmt.Errorf("its query is not GraphQL of at most %d tokens", maxGraphQLTokens)
	}
	walk := mutationWalk{variables: request.Get("variables"), fragments: map[string]ast.SelectionSet{}}
	for _, fragment := range document.Fragments {
		if _, repeated := walk.fragments[fragment.Name]; repeated {
			return nil, errors.New("its query repeats a fragment")
		}
		walk.fragments[fragment.Name] = fragment.SelectionSet
	}
	for _, operation := range document.Operations {
		if operation.Operation == ast.Query {
			continue
		}
		if err := walk.add(operation.SelectionSet); err != nil {
			return nil, err
		}
	}
	return walk.writes, nil
}

type mutationWalk struct {
	variables Object
	// fragments are emptied once visited, which ends cycles.
	fragments map[string]ast.SelectionSet
	writes    []Write
}

func (w *mutationWalk) add(selections ast.SelectionSet) error {
	for _, selection := range selections {
		var inner ast.SelectionSet
		switch selection := selection.(type) {
		case *ast.Field:
			if len(w.writes) == maxMutations {
				return fmt.Errorf("it has more than %d mutations", maxMutations)
			}
			write := w.classify(selection)
			write.Mutation = selection.Name
			w.writes = append(w.writes, write)
		case *ast.InlineFragment:
			inner = selection.SelectionSet
		case *ast.FragmentSpread:
			var known bool
			if inner, known = w.fragments[selection.Name]; !known {
				return errors.New("its query uses a fragment that it does not define")
			}
			w.fragments[selection.Name] = nil
		}
		if err := w.add(inner); err != nil {
			return err
		}
	}
	return nil
}

func (w *mutationWalk) classify(field *ast.Field) Write {
	switch field.Name {
	case "createCommitOnBranch":
		branch := w.input(field).Get("branch")
		if branch.Has("id") {
			return pushTo("")
		}
		return pushTo(branch.Get("repositoryNameWithOwner").Text(), branchRef(branch.Get("branchName").Text()))
	case "createRef", "updateRef", "updateRefs", "deleteRef", "mergeBranch", "updatePullRequestBranch",
		"createLinkedBranch", "revertPullRequest":
		// These name their repository by an opaque id.
		return pushTo("")
	case "createDeployment":
		if w.input(field).Get("autoMerge").isFalse {
			return Write{Action: OtherWrite}
		}
		return Write{Action: Push, UnknownRef: true, Advice: "set autoMerge to false"}
	case "markPullRequestReadyForReview", "convertPullRequestToDraft":
		return Write{Action: OpenPullRequest, NeedsContents: true}
	case "mergePullRequest", "enablePullRequestAutoMerge", "enqueuePullRequest":
		return Write{Action: ReviewOrMerge, Merge: &Merge{nodeID: w.input(field).Get("pullRequestId").Text()}}
	default:
		return Write{Action: mutationAction(field.Name)}
	}
}

// input returns a mutation's one argument, or the zero Object.
func (w *mutationWalk) input(field *ast.Field) Object {
	if len(field.Arguments) != 1 || field.Arguments[0].Name != "input" {
		return Object{}
	}
	return w.resolve(field.Arguments[0].Value)
}

// resolve returns the zero Object for what is in doubt, a variable's default included.
func (w *mutationWalk) resolve(value *ast.Value) Object {
	switch value.Kind {
	case ast.Variable:
		return w.variables.Get(value.Raw)
	case ast.StringValue:
		return Object{text: value.Raw}
	case ast.BooleanValue:
		return Object{isFalse: value.Raw == "false"}
	case ast.ObjectValue:
		object := Object{members: map[string]Object{}}
		for _, child := range value.Children {
			if object.Has(child.Name) {
				return Object{}
			}
			object.members[child.Name] = w.resolve(child.Value)
		}
		return object
	default:
		return Object{}
	}
}

func mutationAction(name string) Action {
	switch name {
	case "createPullRequest", "updatePullRequest", "closePullRequest", "reopenPullRequest",
		"archivePullRequest", "unarchivePullRequest":
		return OpenPullRequest
	case "disablePullRequestAutoMerge", "dequeuePullRequest", "requestReviews", "requestReviewsByLogin",
		"rerequestReviews", "requestCopilotCodeReview", "resolveReviewThread", "unresolveReviewThread":
		return ReviewOrMerge
	case "addComment", "updateIssueComment", "deleteIssueComment", "minimizeComment", "unminimizeComment",
		"createIssue", "updateIssue", "closeIssue", "reopenIssue", "deleteIssue", "transferIssue", "pinIssue", "unpinIssue",
		"addSubIssue", "removeSubIssue", "reprioritizeSubIssue", "addReaction", "removeReaction",
		"addBlockedBy", "removeBlockedBy", "addRelatesTo", "removeRelatesTo", "addCloseIssueReferences", "removeCloseIssueReferences",
		"pinIssueComment", "unpinIssueComment", "updateIssueIssueType", "unmarkIssueAsDuplicate", "setIssueStatus",
		"createLabel", "updateLabel", "deleteLabel":
		return Tracker
	}
	switch {
	case strings.Contains(name, "PullRequestReview"):
		return ReviewOrMerge
	case strings.HasSuffix(name, "Labelable"), strings.HasSuffix(name, "Assignable"), strings.HasSuffix(name, "Lockable"),
		strings.HasSuffix(name, "IssueFieldValue"), strings.HasSuffix(name, "IssueSuggestions"):
		return Tracker
	default:
		return OtherWrite
	}
}
