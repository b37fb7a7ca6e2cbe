package broker

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/broker/gitwire"
	"github.com/egressbox/egressbox/policy"
)

const (
	lfsType = "application/vnd.git-lfs+json"
	// maxUploads bounds the remembered addresses. git-lfs asks for 100 objects at a time.
	maxUploads = 10_000
)

// transferLFS judges a Git LFS batch. An upload is a push, though it moves no ref.
func (x *exchange) transferLFS(repository string) (*http.Response, error) {
	batch, err := x.readJSON()
	if err != nil {
		return nil, asRefusal(x.summary(), err)
	}
	x.request.Header.Set("Content-Type", lfsType)
	if isDownload(batch) {
		return x.forward(nil)
	}
	writes := []github.Write{{Action: github.Push, Repository: repository}}
	if ref := batch.Get("ref", "name").Text(); gitwire.ValidRef(ref) {
		writes[0].Refs = []string{ref}
	}
	if err := x.approve(writes, "Git LFS upload"); err != nil {
		return nil, err
	}
	x.request.Header.Set("Accept-Encoding", "identity")
	response, err := x.forward(writes)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	var seen bytes.Buffer
	x.actions.uploads.remember(io.TeeReader(io.LimitReader(response.Body, maxJSONBody), &seen), writes)
	response.Body = readCloser{io.MultiReader(&seen, response.Body), response.Body}
	return response, nil
}

func isDownload(batch github.Object) bool {
	return batch.Get("operation").Text() == "download" && batch.HasOnly("operation", "transfers", "ref", "objects", "hash_algo")
}

// mayReadLFS matches the list of locks, and the batches of a server that lfs.url names.
func (x *exchange) mayReadLFS() bool {
	path := strings.Join(x.path.Segments, "/")
	return !x.mentionsPush() && strings.HasPrefix(x.request.Header.Get("Content-Type"), lfsType) &&
		(strings.HasSuffix(path, "/locks/verify") || strings.HasSuffix(path, "/objects/batch"))
}

// queryLFS goes by the body, since the path of a forge's own form can end in anything.
func (x *exchange) queryLFS() (*http.Response, error) {
	query, err := x.readJSON()
	if err != nil {
		return nil, asRefusal(x.summary(), err)
	}
	x.request.Header.Set("Content-Type", lfsType)
	switch {
	case !isDownload(query) && !query.HasOnly("ref", "cursor", "limit"):
		return x.write([]github.Write{{Action: github.OtherWrite}})
	case x.usesApp() && x.path.Segments[len(x.path.Segments)-1] == "verify":
		return x.verifyLocks(query)
	default:
		return x.forward(nil)
	}
}

// uploads are the addresses to which a server said that approved objects should go.
type uploads struct {
	mu       sync.Mutex
	approved map[upload][]github.Write
}

type upload struct {
	method string
	target policy.Target
	uri    string
}

// remember reads a batch's reply. What it cannot read stays an unknown write.
func (u *uploads) remember(reply io.Reader, writes []github.Write) {
	var batch struct {
		Objects []struct {
			Actions struct{ Upload, Verify struct{ Href string } }
		}
	}
	if json.NewDecoder(reply).Decode(&batch) != nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, object := range batch.Objects {
		u.add(http.MethodPut, object.Actions.Upload.Href, writes)
		u.add(http.MethodPost, object.Actions.Verify.Href, writes)
	}
}

func (u *uploads) add(method, href string, writes []github.Write) {
	address, err := url.Parse(href)
	if err != nil {
		return
	}
	port := uint16(443)
	if address.Scheme == "http" {
		port = 80
	}
	target, err := policy.ParseTarget(address.Host, port)
	if err != nil {
		return
	}
	if u.approved == nil || len(u.approved) >= maxUploads {
		u.approved = map[upload][]github.Write{}
	}
	u.approved[upload{method, target, address.RequestURI()}] = writes
}

func (u *uploads) find(method string, target policy.Target, address *url.URL) ([]github.Write, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	writes, ok := u.approved[upload{method, target, address.RequestURI()}]
	return writes, ok
}
