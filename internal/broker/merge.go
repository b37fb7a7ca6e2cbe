package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/broker/github"
)

const lookUpTimeout = 15 * time.Second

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

// lookUpBase asks with the request's own credentials.
func (x *exchange) lookUpBase(merge github.Merge, route []string) (string, error) {
	call, ok := merge.LookUp()
	if !ok {
		return "", errors.New("the call does not show its pull request")
	}
	ctx, cancel := context.WithTimeout(x.request.Context(), lookUpTimeout)
	defer cancel()
	apiRoot := x.path.Segments[:len(x.path.Segments)-len(route)]
	lookUp := *x
	lookUp.request = x.request.Clone(ctx)
	lookUp.request.Method = call.Method
	lookUp.request.URL = &url.URL{Scheme: x.request.URL.Scheme, Host: x.request.URL.Host, Path: "/" + strings.Join(slices.Concat(apiRoot, call.Route), "/")}
	lookUp.request.Header = http.Header{
		"Authorization": slices.Clone(x.request.Header.Values("Authorization")), "User-Agent": {"egressbox"},
		"Accept": {"application/json"}, "Content-Type": {"application/json"}, "Accept-Encoding": {"identity"},
	}
	lookUp.setBody(call.Body)
	response, err := lookUp.forward(nil)
	if err != nil {
		return "", errors.New("the forge could not be asked") // the cause may tell of the host
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the forge answered the look-up with status %d", response.StatusCode)
	}
	var found github.PullRequest
	if json.NewDecoder(io.LimitReader(response.Body, maxJSONBody)).Decode(&found) != nil || found.BaseRef() == "" {
		return "", errors.New("the forge named none")
	}
	return found.BaseRef(), nil
}
