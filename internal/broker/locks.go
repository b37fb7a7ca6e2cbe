package broker

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"github.com/egressbox/egressbox/internal/broker/github"
)

// lockRoute returns the repository's path, if the request takes or gives up a Git LFS lock there.
func (x *exchange) lockRoute() (string, bool) {
	if path := x.path.Segments; len(path) > 2 && path[len(path)-1] == "unlock" {
		return x.gitRoute("info/lfs/locks/" + path[len(path)-2] + "/unlock")
	}
	return x.gitRoute("info/lfs/locks")
}

type lfsLock struct {
	ID       string `json:"id"`
	Path     string `json:"path"`
	LockedAt string `json:"locked_at,omitempty"`
	Owner    struct {
		Name string `json:"name"`
	} `json:"owner"`
}

// verifyLocks answers the check of locks with which git-lfs begins every push. The forge answers
// it only for a token that can write, and nothing is approved yet, so it is made from the plain list.
func (x *exchange) verifyLocks(query github.Object) (*http.Response, error) {
	read := ownRead{method: http.MethodGet, path: x.path.Segments[:len(x.path.Segments)-1], query: url.Values{}, mediaType: lfsType}
	for name, value := range map[string]string{"refspec": query.Get("ref", "name").Text(), "cursor": query.Get("cursor").Text()} {
		if value != "" {
			read.query.Set(name, value)
		}
	}
	var list struct {
		Locks []lfsLock `json:"locks"`
		Next  string    `json:"next_cursor"`
	}
	if err := x.lookUp(read, &list); err != nil {
		return nil, refuse("the Git LFS locks cannot be checked, because %s", clip(err.Error()))
	}
	sorted := struct {
		Ours   []lfsLock `json:"ours"`
		Theirs []lfsLock `json:"theirs"`
		Next   string    `json:"next_cursor,omitempty"`
	}{[]lfsLock{}, []lfsLock{}, list.Next}
	presented := x.presented()
	for _, lock := range list.Locks {
		if slices.ContainsFunc(presented, func(c *credential) bool { return c.app != nil && c.app.Login() == lock.Owner.Name }) {
			sorted.Ours = append(sorted.Ours, lock)
		} else {
			sorted.Theirs = append(sorted.Theirs, lock)
		}
	}
	body, err := json.Marshal(sorted)
	if err != nil {
		return nil, err
	}
	return reply(http.StatusOK, lfsType, body), nil
}
