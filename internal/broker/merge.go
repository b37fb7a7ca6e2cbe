package broker

import (
	"errors"
	"net/http"
	"slices"

	"github.com/egressbox/egressbox/internal/broker/github"
)

// writeToPullRequests is write for a run with branch rules. A merge moves the
// pull request's base, which the request does not show, so the forge is asked.
func (x *exchange) writeToPullRequests(writes []github.Write, route []string) (*http.Response, error) {
	merges := slices.ContainsFunc(writes, func(write github.Write) bool { return write.Merge != nil })
	edits := slices.ContainsFunc(writes, func(write github.Write) bool { return write.Action == github.OpenPullRequest })
	switch {
	case merges && edits:
		return nil, refuse("this call could change a pull request's base and then merge it; send the two apart")
	case !merges && !edits:
		return x.write(writes)
	}
	// No edit of this run may change a base between the look-up and the merge.
	if err := x.actions.pullRequestLock.Acquire(x.request.Context(), 1); err != nil {
		return nil, err
	}
	defer x.actions.pullRequestLock.Release(1)
	for i, write := range writes {
		if write.Merge == nil || x.actions.forbids(write) {
			continue
		}
		base, err := x.lookUpBase(*write.Merge, route)
		if err != nil {
			return nil, refuse("actions.branches needs the branch that this merge would change, but %s", clip(err.Error()))
		}
		writes[i].Refs = []string{base}
	}
	return x.write(writes)
}

func (x *exchange) lookUpBase(merge github.Merge, route []string) (string, error) {
	call, ok := merge.LookUp()
	if !ok {
		return "", errors.New("the call does not show its pull request")
	}
	apiRoot := x.path.Segments[:len(x.path.Segments)-len(route)]
	var found github.PullRequest
	if err := x.lookUp(ownRead{method: call.Method, path: slices.Concat(apiRoot, call.Route), body: call.Body}, &found); err != nil {
		return "", err
	}
	if found.BaseRef() == "" {
		return "", errors.New("the forge named none")
	}
	return found.BaseRef(), nil
}
