// Package github tells what a call to GitHub's API would change, and gets a GitHub App's tokens.
package github

import (
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/broker/gitwire"
)

// An Action is a kind of write, named as in the settings.
type Action string

// The actions.
const (
	Push            Action = "push"
	OpenPullRequest Action = "openPullRequest"
	ReviewOrMerge   Action = "reviewOrMerge"
	Tracker         Action = "tracker"
	OtherWrite      Action = "otherWrite"
)

// A Write is one change that a request would make.
type Write struct {
	Action Action
	// Repository is OWNER/NAME, or empty if the request does not show it.
	Repository string
	// Refs are the full refs that it would move. A Push that only stores objects
	// has none, and a merge has none until its base is looked up.
	Refs []string
	// Merge is set if it would merge a pull request, now or later.
	Merge *Merge
	// UnknownRef marks a Push that moves a ref without showing which.
	UnknownRef bool
	// UnknownTag marks such a Push whose ref is the tag of the release that the call edits.
	UnknownTag bool
	// Advice tells how to make the call without moving a ref.
	Advice string
	// NeedsContents marks a call that moves no ref, but for which GitHub wants "contents: write".
	NeedsContents bool
	// Mutation is the GraphQL field, if any.
	Mutation string
}

// pushTo returns the write that moves refs. They count as unknown unless each is a valid name.
func pushTo(repository string, refs ...string) Write {
	if len(refs) == 0 || slices.ContainsFunc(refs, func(ref string) bool { return !gitwire.ValidRef(ref) }) {
		return Write{Action: Push, Repository: repository, UnknownRef: true}
	}
	return Write{Action: Push, Repository: repository, Refs: refs}
}

// branchRef returns the ref of a branch, or "" if the name might be resolved to another.
func branchRef(name string) string {
	name = strings.TrimPrefix(name, "refs/heads/")
	first, _, _ := strings.Cut(name, "/")
	if first == "refs" || first == "heads" || first == "tags" || name == "HEAD" || name == "@" {
		return ""
	}
	return "refs/heads/" + name
}
