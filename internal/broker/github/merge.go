package github

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/egressbox/egressbox/internal/broker/gitwire"
)

// A Merge names the pull request that a write would merge. It is empty if the call does not show one.
type Merge struct {
	route  []string // of a REST call
	nodeID string   // of a GraphQL call
}

// A Call is a request to the API. Its route starts below the API's root.
type Call struct {
	Method string
	Route  []string
	Body   []byte
}

// LookUp returns the read whose reply is the [PullRequest].
func (m Merge) LookUp() (Call, bool) {
	if m.nodeID == "" {
		return Call{Method: http.MethodGet, Route: m.route}, m.route != nil
	}
	body, err := json.Marshal(struct {
		Query     string            `json:"query"`
		Variables map[string]string `json:"variables"`
	}{"query($id:ID!){node(id:$id){...on PullRequest{baseRefName}}}", map[string]string{"id": m.nodeID}})
	return Call{Method: http.MethodPost, Route: []string{"graphql"}, Body: body}, err == nil
}

// A PullRequest is the reply to [Merge.LookUp], in REST's shape or GraphQL's.
type PullRequest struct {
	Base struct{ Ref string }
	Data struct {
		Node struct{ BaseRefName string }
	}
}

// BaseRef returns the full ref that a merge would move, or "".
func (p PullRequest) BaseRef() string {
	if ref := "refs/heads/" + cmp.Or(p.Base.Ref, p.Data.Node.BaseRefName); gitwire.ValidRef(ref) {
		return ref
	}
	return ""
}
