package broker

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// maxJSONBody bounds a body that has to be read before it is judged.
const maxJSONBody = 8 << 20

func (x *exchange) onForge() bool { return x.actions != nil && matchesAny(x.actions.forges, x.target) }

func (x *exchange) isRead() bool {
	return x.request.Method == http.MethodGet || x.request.Method == http.MethodHead || x.request.Method == http.MethodOptions
}

// switchesProtocol reports whether the request would open a stream to a forge, whose writes could not be read.
func (x *exchange) switchesProtocol() bool {
	return x.onForge() && x.request.Header.Get("Upgrade") != ""
}

// mayBeAction reports whether the request might be an action.
func (x *exchange) mayBeAction() bool {
	path := strings.ToLower(x.request.URL.Path)
	switch {
	case x.actions == nil:
		return false
	case x.isRead() && !x.switchesProtocol():
		return x.asksToPush() || x.onForge() && strings.Contains(path, "graphql") ||
			github.IsAboutReleases(strings.Split(strings.TrimPrefix(path, "/"), "/")) && x.usesApp()
	default:
		return x.onForge() || x.mentionsPush() || strings.Contains(path, "/info/lfs/")
	}
}

// routeAction hands a request to the handler for its kind of action.
func (x *exchange) routeAction() (*http.Response, error) {
	if x.switchesProtocol() {
		if !x.isRead() {
			return nil, refuse("%s both writes and switches protocol", x.summary())
		}
		return x.write([]github.Write{{Action: github.OtherWrite}})
	}
	// An API's paths can end in anything, so they are never taken for git's.
	if route, ok := x.apiRoute(); ok {
		return x.callAPI(route)
	}
	if x.isRead() {
		if repository, ok := x.gitRoute("info/refs"); ok && x.asksToPush() {
			return x.advertise(repository)
		}
		return x.forward(nil)
	}
	if x.request.Method == http.MethodPost && x.request.URL.RawQuery == "" {
		contentType := x.request.Header.Values("Content-Type")
		if repository, ok := x.gitRoute("git-receive-pack"); ok {
			return x.push(repository)
		}
		if repository, ok := x.gitRoute("info/lfs/objects/batch"); ok {
			return x.transferLFS(repository)
		}
		if x.mayReadLFS() {
			return x.queryLFS()
		}
		if repository, ok := x.lockRoute(); ok && !x.mentionsPush() {
			return x.write([]github.Write{{Action: github.OtherWrite, Repository: repository, NeedsContents: true}})
		}
		for _, service := range []string{"git-upload-pack", "git-upload-archive"} {
			if _, ok := x.gitRoute(service); ok && slices.Equal(contentType, []string{"application/x-" + service + "-request"}) && !x.mentionsPush() {
				return x.forward(nil)
			}
		}
	}
	if x.mentionsPush() {
		return nil, refuse("%s looks like a push, but not as git sends one", x.summary())
	}
	if approved, ok := x.actions.uploads.find(x.request.Method, x.target, x.request.URL); ok {
		for _, write := range approved {
			if ruling := x.holdWrite(write); ruling.Choice == config.Deny {
				return nil, denial(ruling, "the Git LFS upload")
			}
		}
		return x.forward(approved)
	}
	return x.write([]github.Write{{Action: github.OtherWrite}})
}

// apiRoute returns the path below the API's root: GitHub's own, or an Enterprise Server's.
func (x *exchange) apiRoute() ([]string, bool) {
	host, route := x.target.Host.String(), x.path.Segments
	isAPI := host == "api.github.com" || host == "uploads.github.com"
	if x.onForge() && len(route) > 1 && strings.EqualFold(route[0], "api") && (isAPI || !x.mentionsPush()) {
		// On github.com, "api" could as well own a repository.
		isVersion := len(route[1]) == 2 && strings.ContainsAny(route[1][:1], "vV")
		if isVersion {
			return route[2:], true
		}
		if github.IsGraphQL(route[1:]) {
			return route[1:], true
		}
	}
	return route, isAPI
}

// gitRoute returns the repository's path, if the request is for that endpoint of one.
func (x *exchange) gitRoute(endpoint string) (string, bool) {
	repository, ok := strings.CutSuffix(strings.Join(x.path.Segments, "/"), "/"+endpoint)
	return repository, ok && (x.target.Host.String() != githubHost || strings.Count(repository, "/") == 1)
}

func (x *exchange) callAPI(route []string) (*http.Response, error) {
	var writes []github.Write
	var body github.Object
	var err error
	switch {
	case github.IsGraphQL(route) && (x.request.Method != http.MethodOptions || x.request.ContentLength != 0):
		if body, err = x.readJSON(); err == nil {
			writes, err = github.ClassifyGraphQL(body)
		}
	case !x.isRead():
		writes, err = github.ClassifyREST(x.request.Method, route, x.readJSON)
	}
	if err != nil {
		return nil, asRefusal(x.summary(), err)
	}
	switch aboutReleases := github.IsAboutReleases(route); {
	case len(writes) == 0 && (aboutReleases && x.isRead() || github.QueriesReleases(body)):
		return x.forward(x.actions.draftAccess())
	case aboutReleases:
		return x.writeToRelease(writes)
	case len(x.actions.settings.Load().Branches) > 0:
		return x.writeToPullRequests(writes, route)
	default:
		return x.write(writes)
	}
}

func (x *exchange) write(writes []github.Write) (*http.Response, error) {
	if err := x.approve(writes, x.summary()); err != nil {
		return nil, err
	}
	return x.forward(writes)
}

// readJSON reads the body, and leaves the request such that a server can only read it the same way.
func (x *exchange) readJSON() (github.Object, error) {
	if x.request.URL.RawQuery != "" {
		return github.Object{}, refuse("%s is refused: its parameters must be in the body, not the URL", x.summary())
	}
	if err := x.beginReading(); err != nil {
		return github.Object{}, err
	}
	body, err := io.ReadAll(io.LimitReader(x.request.Body, maxJSONBody+1))
	if err != nil {
		return github.Object{}, err
	}
	if len(body) > maxJSONBody {
		tooLarge := refuse("%s is refused: its body is larger than %d MiB", x.summary(), maxJSONBody>>20)
		tooLarge.verdict.Reason = policy.ReasonLimit
		return github.Object{}, tooLarge
	}
	x.setBody(body)
	x.request.Header.Set("Content-Type", "application/json; charset=utf-8")
	return github.ParseObject(body)
}

// beginReading waits for a slot among the requests whose bodies are in memory.
func (x *exchange) beginReading() error {
	if len(x.request.Header.Values("Content-Encoding")) > 0 {
		return refuse("%s is refused: its body is compressed", x.summary())
	}
	if err := x.actions.openWrites.Acquire(x.request.Context(), 1); err != nil {
		return err
	}
	x.freeSlot = sync.OnceFunc(func() { x.actions.openWrites.Release(1) })
	return nil
}

func (x *exchange) setBody(body []byte) {
	x.request.Body, x.request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	x.request.GetBody, x.request.TransferEncoding, x.request.Trailer = nil, nil, nil
}
