package broker

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/broker/gitwire"
)

const (
	pushService    = "git-receive-pack"
	pushResultType = "application/x-git-receive-pack-result"
)

// asksToPush reports whether the request is for the list of refs with which a push begins.
func (x *exchange) asksToPush() bool {
	return hasParameter(x.request.URL, func(name, value string) bool { return name == "service" && value == pushService })
}

// mentionsPush reports whether any server might take the request for a push.
func (x *exchange) mentionsPush() bool {
	text := x.request.URL.Path + " " + strings.Join(x.request.Header.Values("Content-Type"), " ")
	return strings.Contains(strings.ToLower(text), pushService) || x.asksToPush()
}

func (x *exchange) isForeign(repository string) bool {
	return x.actions.checkDestination(newRepository(x.target.Host, repository)) != nil
}

func (x *exchange) usesApp() bool {
	return slices.ContainsFunc(x.presented(), func(c *credential) bool { return c.app != nil })
}

// advertise lists the refs for a push. The list is made from the one for a fetch
// if an App's token can only read, since nothing is approved yet, or if the
// repository takes no pushes: git shows a refusal well only once it has named its refs.
func (x *exchange) advertise(repository string) (*http.Response, error) {
	isForeign := x.isForeign(repository)
	if !isForeign && !x.usesApp() {
		return x.forward(nil)
	}
	canLogIn := len(x.presented()) == 0 && slices.ContainsFunc(x.credentials, func(c *credential) bool { return matchesAny(c.Hosts, x.target) })
	x.request.URL.RawQuery = "service=git-upload-pack"
	x.request.Header.Del("Git-Protocol")
	fetch, err := x.forward(nil)
	switch {
	case err != nil:
		return nil, err
	case fetch.StatusCode == http.StatusOK:
	case !isForeign, fetch.StatusCode == http.StatusUnauthorized && canLogIn:
		return fetch, nil
	default:
		_ = fetch.Body.Close()
		fetch.Body = io.NopCloser(strings.NewReader(gitwire.NoRefs))
	}
	reader, writer := io.Pipe()
	go func() {
		writer.CloseWithError(gitwire.AdvertiseForPush(writer, fetch.Body))
		_ = fetch.Body.Close()
	}()
	response := reply(http.StatusOK, "application/x-git-receive-pack-advertisement", nil)
	response.Body, response.ContentLength = reader, -1
	return response, nil
}

// push judges the commands at the start of the body, and lets the pack behind them stream.
func (x *exchange) push(repository string) (*http.Response, error) {
	if err := x.beginReading(); err != nil {
		return nil, err
	}
	push, err := gitwire.ReadPush(x.request.Body)
	if err != nil {
		return nil, asRefusal("the push", err)
	}
	if len(push.Updates) == 0 {
		return x.probe(repository, push)
	}
	writes := []github.Write{{Action: github.Push, Repository: repository}}
	var deleted []string
	for _, update := range push.Updates {
		writes[0].Refs = append(writes[0].Refs, update.Ref)
		if update.Delete {
			deleted = append(deleted, update.Ref)
		}
	}
	detail := "git push"
	if len(deleted) > 0 {
		detail = fmt.Sprintf("git push, deleting %d of the refs: %s", len(deleted), clip(strings.Join(deleted, " ")))
	}
	if err := x.approve(writes, detail); err != nil {
		refused := asRefusal("the push", err)
		refused.push = push
		return nil, refused
	}
	x.request.GetBody = nil
	x.request.Body = readCloser{io.MultiReader(bytes.NewReader(push.Raw), x.request.Body), x.request.Body}
	return x.forward(writes)
}

// probe handles a push of nothing, by which git learns whether it has to log in.
func (x *exchange) probe(repository string, push *gitwire.Push) (*http.Response, error) {
	if x.isForeign(repository) || x.usesApp() {
		return reply(http.StatusOK, pushResultType, nil), nil
	}
	x.setBody(push.Raw) // what follows was not judged
	return x.forward(nil)
}

type readCloser struct {
	io.Reader
	io.Closer
}
