package forgetest

import (
	"net/http"
	"path"
	"strings"
)

const (
	readMetadata  = "metadata:read"
	readContents  = "contents:read"
	writeContents = "contents:write"
	writeIssues   = "issues:write"
	writePulls    = "pull_requests:write"
	// moveRef takes every change for one that touches a workflow, which is the strictest case.
	moveRef = "contents:write workflows:write"
	// personOnly is a permission that no installation has.
	personOnly = "person:write"
)

// routePermissions follows GitHub's "Permissions required for GitHub Apps". A pattern covers
// the routes below it in a repository, and the first that matches counts.
var routePermissions = []struct{ pattern, read, write string }{
	{"actions/secrets", "secrets:read", "secrets:write"},
	{"actions/variables", "actions_variables:read", "actions_variables:write"},
	{"actions/permissions", "administration:read", "administration:write"},
	{"actions/runners", "administration:read", "administration:write"},
	{"actions", "actions:read", "actions:write"},
	{"branches/*/protection", "administration:read", "administration:write"},
	{"branches", readContents, writeContents},
	{"check-*", "checks:read", "checks:write"},
	{"comments", readMetadata, writeContents},
	{"commits/*/check-*", "checks:read", personOnly},
	{"commits/*/status*", "statuses:read", personOnly},
	{"commits/*/comments", readMetadata, readContents},
	{"commits", readContents, personOnly},
	{"compare", readContents, personOnly},
	{"contents", readContents, moveRef},
	{"dependency-graph", readContents, writeContents},
	{"deployments", "deployments:read", "deployments:write"},
	{"dispatches", personOnly, writeContents},
	{"git/refs", readContents, moveRef},
	{"git", readContents, writeContents},
	{"hooks", "repository_hooks:read", "repository_hooks:write"},
	{"issues", "issues:read", writeIssues},
	{"labels", "issues:read", writeIssues},
	{"merge*", personOnly, moveRef},
	{"milestones", "issues:read", writeIssues},
	{"pulls/*/merge*", "pull_requests:read", moveRef},
	{"pulls", "pull_requests:read", writePulls},
	{"readme", readContents, personOnly},
	{"releases/assets", readContents, writeContents},
	{"releases/*/assets", readContents, writeContents},
	{"releases/generate-notes", personOnly, writeContents},
	{"releases", readContents, moveRef},
	{"statuses", "statuses:read", "statuses:write"},
}

// restPermissions returns what a call needs. Its route is the path below a repository's, if it has one.
func restPermissions(method, repository, route string) string {
	isRead := method == http.MethodGet || method == http.MethodHead
	segments := strings.Split(route, "/")
	for _, row := range routePermissions {
		start := strings.Join(segments[:min(len(segments), strings.Count(row.pattern, "/")+1)], "/")
		switch matches, _ := path.Match(row.pattern, start); {
		case !matches || repository == "":
		case isRead:
			return row.read
		case method == http.MethodDelete && row.pattern != "contents" && row.write == moveRef:
			return writeContents
		default:
			return row.write
		}
	}
	switch {
	case repository == "" && (segments[0] == "user" || segments[0] == "gists"):
		return personOnly
	case isRead:
		return readMetadata
	case repository != "" && route == "":
		return "administration:write"
	default:
		return personOnly
	}
}

// mutationPermissions follow REST's, and public reports where they differ: GitHub lists none for GraphQL.
func mutationPermissions(name string) string {
	switch name {
	case "mergePullRequest", "enablePullRequestAutoMerge":
		return writePulls + " " + moveRef
	case "markPullRequestReadyForReview", "convertPullRequestToDraft", "disablePullRequestAutoMerge", "resolveReviewThread":
		return writePulls + " " + writeContents
	case "createPullRequest", "updatePullRequest", "closePullRequest", "reopenPullRequest", "addPullRequestReview",
		"requestReviews", "requestReviewsByLogin":
		return writePulls + " " + readContents
	case "createIssue", "updateIssue", "closeIssue", "reopenIssue", "deleteIssue", "pinIssue", "unpinIssue", "updateIssueComment":
		return writeIssues
	case "addComment", "addLabelsToLabelable", "removeLabelsFromLabelable", "lockLockable", "unlockLockable", "replaceActorsForAssignable":
		return writeIssues + " " + writePulls // the id could be either's
	case "createCommitOnBranch":
		return moveRef
	case "createDeployment":
		return "deployments:write"
	default:
		return personOnly
	}
}
