package github

import (
	"errors"
	"slices"
	"strings"
)

const (
	readLevel  = "read"
	writeLevel = "write"
)

// permissions maps GitHub's name for a permission to its level.
type permissions map[string]string

// A scope is what a token may do, and where. Neither part is ever empty: to
// GitHub, that would mean everything.
type scope struct {
	Repositories []string    `json:"repositories"`
	Permissions  permissions `json:"permissions"`
}

// writePermissions are those that each action needs.
var writePermissions = map[Action][]string{
	Push:            {"contents", "workflows"},
	OpenPullRequest: {"pull_requests"},
	ReviewOrMerge:   {"pull_requests", "contents"},
	Tracker:         {"issues", "pull_requests"},
	// Not contents: a route that we do not know must not move a ref.
	OtherWrite: {"actions", "checks", "statuses", "deployments", "discussions"},
}

func (a *App) scopeFor(writes []Write) scope {
	wanted := scope{Repositories: a.repositories, Permissions: permissions{"metadata": readLevel}}
	for _, name := range []string{"contents", "issues", "pull_requests", "actions", "checks", "statuses", "deployments", "discussions"} {
		if a.installed[name] != "" {
			wanted.Permissions[name] = readLevel
		}
	}
	// A mutation that we do not know would share the token of the one beside it.
	hasUnknown := slices.ContainsFunc(writes, func(write Write) bool { return write.Action == OtherWrite && write.Mutation != "" })
	var named []string
	for _, write := range writes {
		named = append(named, strings.TrimSuffix(strings.ToLower(write.Repository), ".git"))
		needed := slices.Clone(writePermissions[write.Action])
		if write.NeedsContents && !hasUnknown {
			needed = append(needed, "contents")
		}
		if write.Merge != nil {
			needed = append(needed, "workflows") // the pull request may change one
		}
		for _, name := range needed {
			if a.installed[name] == writeLevel {
				wanted.Permissions[name] = writeLevel
			}
		}
	}
	if named = slices.Compact(named); len(named) == 1 && slices.Contains(a.repositories, named[0]) {
		wanted.Repositories = named
	}
	return wanted
}

// request returns the scope as GitHub wants it, without owners.
func (s scope) request() *scope {
	bare := &scope{Permissions: s.Permissions}
	for _, repository := range s.Repositories {
		_, name, _ := strings.Cut(repository, "/")
		bare.Repositories = append(bare.Repositories, name)
	}
	return bare
}

func (s scope) check(granted token) error {
	fits := granted.Value != "" && !granted.hasExpired() && len(granted.Repositories) > 0 && len(granted.Permissions) > 0
	for _, repository := range granted.Repositories {
		fits = fits && slices.Contains(s.Repositories, strings.ToLower(repository.FullName))
	}
	for name, level := range granted.Permissions {
		fits = fits && (s.Permissions[name] == level || s.Permissions[name] == writeLevel && level == readLevel)
	}
	if !fits {
		return errors.New("GitHub's token is not the narrow, current one that was asked for; if a repository was renamed, update its remote")
	}
	return nil
}
