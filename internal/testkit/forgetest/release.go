package forgetest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const releasesPath = "/repos/acme/app/releases/"

// A release is one of acme/app's. Its id is one more than its place in the list.
type release struct {
	Tag     string `json:"tag_name"`
	Draft   bool
	id      int
	deleted bool
	// asset is the name of its one file, which has the release's id.
	asset, content string
}

func (r release) describe() object {
	assets := []object{}
	if r.asset != "" {
		assets = append(assets, object{"name": r.asset, "state": "uploaded", "url": fmt.Sprint("https://api.github.com", releasesPath, "assets/", r.id)})
	}
	return object{
		"id": r.id, "tag_name": r.Tag, "draft": r.Draft, "assets": assets, "published_at": "2020-01-01T00:00:00Z",
		"html_url":   "https://github.com/acme/app/releases/tag/" + r.Tag,
		"url":        fmt.Sprint("https://api.github.com", releasesPath, r.id),
		"upload_url": fmt.Sprint("https://uploads.github.com", releasesPath, r.id, "/assets{?name,label}"),
	}
}

// findRelease goes by id or by tag. A draft shows only if seesDrafts. The caller holds the lock.
func (f *Forge) findRelease(name string, seesDrafts bool) *release {
	i := slices.IndexFunc(f.releases, func(r release) bool {
		return !r.deleted && (seesDrafts || !r.Draft) && (r.Tag == name || strconv.Itoa(r.id) == name)
	})
	if i < 0 {
		return nil
	}
	return &f.releases[i]
}

// serveRelease takes the path below "releases". Publishing makes the tag.
func (f *Forge) serveRelease(w http.ResponseWriter, r *http.Request, route string, seesDrafts bool) {
	body, _ := io.ReadAll(r.Body) // a cut body shows in the test's comparison
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.Method == http.MethodPost && route == "" {
		f.releases = append(f.releases, release{id: len(f.releases) + 1})
		route = strconv.Itoa(len(f.releases))
	}
	name, isAsset := strings.CutPrefix(route, "assets/")
	name, isUpload := strings.CutSuffix(name, "/assets")
	name, byTag := strings.CutPrefix(name, "tags/")
	found := f.findRelease(name, seesDrafts && !byTag)
	switch {
	case found == nil:
		fail(w, http.StatusNotFound, "Not Found")
	case r.Method == http.MethodDelete:
		found.asset, found.deleted = "", !isAsset
		w.WriteHeader(http.StatusNoContent)
	case isAsset:
		_, _ = io.WriteString(w, found.content)
	case isUpload:
		found.asset, found.content = r.URL.Query().Get("name"), string(body)
		send(w, http.StatusCreated, object{"name": found.asset})
	default:
		if json.Unmarshal(body, found) == nil && !found.Draft {
			_ = f.command("acme/app", "update-ref", "refs/tags/"+found.Tag, "main").Run() // a test looks at the ref
		}
		send(w, http.StatusOK, found.describe())
	}
}
