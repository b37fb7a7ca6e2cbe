package forgetest

import (
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

const signature = "signature=stand-in"

type lock struct{ path, owner string }

func (l lock) describe() object {
	return object{"id": "L" + l.path, "path": l.path, "locked_at": "2020-01-01T00:00:00Z", "owner": object{"name": l.owner}}
}

// Lock has somebody else take the Git LFS lock on a file.
func (f *Forge) Lock(file string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.locks = append(f.locks, lock{file, "somebody-else"})
}

func (f *Forge) serveLFS(w http.ResponseWriter, r *http.Request, route, token string, mayPush bool) {
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	query := r.URL.Query()
	request := lfsRequest{Path: query.Get("path"), Cursor: query.Get("cursor"), login: appSlug + "[bot]"}
	if token == Token {
		request.login = Owner
	}
	switch {
	case r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&request) != nil:
		fail(w, http.StatusBadRequest, "Problems parsing JSON")
	case r.Method == http.MethodPost && request.Operation != "download" && !mayPush:
		fail(w, http.StatusForbidden, "You must have push access")
	case route == "objects/batch":
		serveBatch(w, request)
	case r.Method == http.MethodGet || route == "locks/verify":
		f.listLocks(w, request, route == "locks/verify")
	default:
		f.wrote("POST " + r.URL.Path)
		f.changeLock(w, request, route)
	}
}

type lfsRequest struct {
	Operation, Path, Cursor string
	Objects                 []object
	login                   string
}

// listLocks gives one lock a page, so that a client has to follow the cursor.
func (f *Forge) listLocks(w http.ResponseWriter, request lfsRequest, byOwner bool) {
	f.mu.Lock()
	locks := slices.DeleteFunc(slices.Clone(f.locks), func(l lock) bool { return request.Path != "" && l.path != request.Path })
	f.mu.Unlock()
	page := object{"locks": []object{}}
	if byOwner {
		page = object{"ours": []object{}, "theirs": []object{}}
	}
	at, _ := strconv.Atoi(request.Cursor)
	if at < len(locks) {
		list := "locks"
		if byOwner {
			list = map[bool]string{true: "ours", false: "theirs"}[locks[at].owner == request.login]
		}
		page[list] = []object{locks[at].describe()}
	}
	if at+1 < len(locks) {
		page["next_cursor"] = strconv.Itoa(at + 1)
	}
	send(w, http.StatusOK, page)
}

func (f *Forge) changeLock(w http.ResponseWriter, request lfsRequest, route string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed := lock{request.Path, request.login}
	if route == "locks" {
		f.locks = append(f.locks, changed)
	} else {
		changed.path = strings.TrimSuffix(strings.TrimPrefix(route, "locks/L"), "/unlock")
		f.locks = slices.DeleteFunc(f.locks, func(l lock) bool { return l == changed })
	}
	send(w, http.StatusOK, object{"lock": changed.describe()})
}

// serveBatch sends the client to other hosts, as GitHub does.
func serveBatch(w http.ResponseWriter, batch lfsRequest) {
	for _, wanted := range batch.Objects {
		id, _ := wanted["oid"].(string)
		actions := object{batch.Operation: object{"href": "https://" + storageHost + "/" + id + "?" + signature}}
		if batch.Operation == "upload" {
			actions["verify"] = object{"href": "https://lfs.github.com/" + id + "?" + signature}
		}
		wanted["actions"], wanted["authenticated"] = actions, true
	}
	send(w, http.StatusOK, object{"objects": batch.Objects})
}

func (f *Forge) serveObject(w http.ResponseWriter, r *http.Request) {
	id := path.Base(r.URL.Path)
	if r.URL.RawQuery != signature {
		fail(w, http.StatusForbidden, "The address is not signed")
		return
	}
	if r.Method == http.MethodPut {
		content, _ := io.ReadAll(r.Body) // the client checks the hash on the way back
		f.mu.Lock()
		f.objects[id] = content
		f.mu.Unlock()
		f.wrote("PUT object")
		return
	}
	f.mu.Lock()
	content, ok := f.objects[id]
	f.mu.Unlock()
	if !ok {
		fail(w, http.StatusNotFound, "No such object")
	} else if r.Method == http.MethodGet {
		_, _ = w.Write(content)
	}
}
