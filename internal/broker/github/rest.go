package github

import (
	"errors"
	"slices"
	"strings"
)

// A route is the segments of a path that are still to be matched.
type route []string

// under reports whether the route starts with pattern, in which * is any one
// segment. Case and a format suffix such as .json are ignored, as a server might.
func (r route) under(pattern string) bool {
	for want := range strings.SplitSeq(pattern, "/") {
		if len(r) == 0 {
			return false
		}
		if name, _, _ := strings.Cut(r[0], "."); want != "*" && !strings.EqualFold(name, want) {
			return false
		}
		r = r[1:]
	}
	return true
}

func (r route) is(pattern string) bool {
	return len(r) == strings.Count(pattern, "/")+1 && r.under(pattern)
}

func (r route) underAny(patterns ...string) bool { return slices.ContainsFunc(patterns, r.under) }

// IsGraphQL reports whether a path below the API's root is the GraphQL endpoint.
func IsGraphQL(segments []string) bool { return route(segments).under("graphql") }

// ClassifyREST returns the writes of a call whose method is not a reading one.
// It calls body at most once, and only if the refs are named there.
func ClassifyREST(method string, segments []string, body func() (Object, error)) ([]Write, error) {
	path := route(segments)
	var repository string
	switch {
	case path.under("installation/token"), path.under("credentials/revoke"):
		return nil, errors.New("only egressbox revokes the run's tokens")
	case method == "POST" && (path.is("markdown") || path.is("markdown/raw")):
		return nil, nil
	case path.under("user/codespaces/*/exports"):
		return []Write{pushTo("")}, nil
	case path.is("agents/repos/*/*/tasks"):
		task, err := body()
		return startTask(path[2]+"/"+path[3], task), err
	case path.under("repos/*/*"):
		repository, path = path[1]+"/"+path[2], path[3:]
	case path.under("repositories/*"):
		path = path[2:]
	default:
		return []Write{{Action: OtherWrite}}, nil
	}
	switch {
	case path.is("releases/generate-notes") && method == "POST":
		return nil, nil // it saves nothing
	case path.is("releases"), path.is("releases/*") && method != "DELETE":
		release, err := body()
		return saveRelease(repository, release, path.is("releases/*")), err
	case path.is("deployments"):
		deployment, err := body()
		return deploy(repository, deployment), err
	}
	var err error
	field := func(name string) string {
		var object Object
		object, err = body()
		return object.sole(name).Text()
	}
	if refs, moves := path.movedRefs(field); moves {
		return []Write{pushTo(repository, refs...)}, err
	}
	write := Write{Action: path.action(), Repository: repository, NeedsContents: path.needsContents()}
	switch {
	case path.is("pulls/*/merge"):
		write.Merge = &Merge{route: segments[:len(segments)-1]}
	case path.underAny("pulls/*/merge", "pulls/*/merge-async"), path.under("stacks") && write.Action == ReviewOrMerge:
		// These can merge a whole stack, into another base than the pull request's own.
		write.Merge = &Merge{}
	}
	return []Write{write}, nil
}

// deploy returns the writes of a new deployment, which by default merges the default branch into its ref.
func deploy(repository string, deployment Object) []Write {
	writes := []Write{{Action: OtherWrite, Repository: repository}}
	ref := deployment.sole("ref").Text()
	// GitHub lets no branch have a name that looks like a commit's.
	isCommit := len(ref) == 40 && strings.Trim(ref, "0123456789abcdef") == ""
	if isCommit || deployment.sole("auto_merge").isFalse {
		return writes
	}
	if !strings.HasPrefix(ref, "refs/tags/") {
		ref = branchRef(ref)
	}
	merge := pushTo(repository, ref)
	merge.Advice = "set auto_merge to false"
	return append(writes, merge)
}

// startTask returns the writes of a task for Copilot, which commits to the branch that it is given.
func startTask(repository string, task Object) []Write {
	writes := []Write{{Action: OtherWrite, Repository: repository}}
	if task.spellings("head_ref") == 0 {
		return writes
	}
	return append(writes, pushTo(repository, branchRef(task.sole("head_ref").Text())))
}

// needsContents lists whole routes, so that one which we do not know gets no token that can move a ref.
func (r route) needsContents() bool {
	return slices.ContainsFunc([]string{
		"releases/*", "releases/*/assets", "releases/assets/*", "dispatches", "dependency-graph/snapshots",
		"comments/*", "comments/*/reactions", "comments/*/reactions/*",
	}, r.is)
}

// movedRefs takes no account of the method, since POST can stand in for others.
func (r route) movedRefs(field func(string) string) (refs []string, moves bool) {
	switch {
	case r.is("git/refs"):
		return []string{field("ref")}, true
	case r.underAny("git/refs", "git/ref"):
		return []string{"refs/" + strings.TrimPrefix(strings.Join(r[2:], "/"), "refs/")}, true
	case r.underAny("contents", "merge-upstream"):
		return []string{branchRef(field("branch"))}, true
	case r.under("merges"):
		return []string{branchRef(field("base"))}, true
	case r.under("branches/*/*") && r[len(r)-1:].is("rename"):
		return []string{branchRef(strings.Join(r[1:len(r)-1], "/")), branchRef(field("new_name"))}, true
	case r.under("code-scanning/alerts/*/autofix/commits"):
		return []string{branchRef(field("target_ref"))}, true
	default:
		return nil, r.under("pulls/*/update-branch") || r.under("import") && !r.under("import/issues")
	}
}

func (r route) action() Action {
	switch {
	case r.under("git"):
		return Push
	case r.underAny("pulls/*/merge", "pulls/*/merge-async", "pulls/*/reviews", "pulls/*/requested_reviewers",
		"pulls/*/comments", "pulls/comments"):
		return ReviewOrMerge
	case r.under("stacks") && slices.ContainsFunc(r, func(part string) bool { return strings.Contains(strings.ToLower(part), "merge") }):
		return ReviewOrMerge
	case r.is("pulls"), r.is("pulls/*"), r.under("stacks"):
		return OpenPullRequest
	case r.underAny("issues", "import/issues", "labels", "milestones", "comments", "commits/*/comments"):
		return Tracker
	default:
		return OtherWrite
	}
}
