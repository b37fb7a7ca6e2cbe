package github

import (
	"strings"
)

// IsAboutReleases reports whether a path below the API's root lies among a repository's releases.
func IsAboutReleases(segments []string) bool {
	return route(segments).underAny("repos/*/*/releases", "repositories/*/releases")
}

// QueriesReleases reports whether a GraphQL request asks for releases, and can be no mutation to any parser.
func QueriesReleases(request Object) bool {
	query := request.Get("query").Text()
	return (strings.Contains(query, "release(") || strings.Contains(query, "releases(")) && !strings.Contains(query, "mutation")
}

// saveRelease returns the writes that make or edit a release. Publishing one makes its tag.
func saveRelease(repository string, release Object, exists bool) []Write {
	tag := Release{Tag: release.sole("tag_name").Text()}.PushTag(repository)
	tag.UnknownTag = exists && release.spellings("tag_name") == 0
	return []Write{{Action: OtherWrite, Repository: repository}, tag}
}

// A Release is the reply to a read of one.
type Release struct {
	Tag string `json:"tag_name"`
}

// PushTag returns the write that makes the release's tag.
func (r Release) PushTag(repository string) Write {
	return pushTo(repository, "refs/tags/"+strings.TrimPrefix(r.Tag, "refs/tags/"))
}
