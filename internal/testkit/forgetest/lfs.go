package forgetest

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

func (f *Forge) serveLFS(w http.ResponseWriter, r *http.Request, route string) {
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	id, isObject := strings.CutPrefix(route, "objects/")
	switch {
	case !isObject:
		fail(w, http.StatusNotImplemented, "No locking here")
	case id == "batch":
		serveBatch(w, r)
	case r.Method == http.MethodPut:
		content, _ := io.ReadAll(r.Body) // the client checks the hash on the way back
		f.mu.Lock()
		f.objects[id] = content
		f.mu.Unlock()
		f.wrote("PUT " + r.URL.Path)
	default:
		f.mu.Lock()
		content := f.objects[id]
		f.mu.Unlock()
		_, _ = w.Write(content)
	}
}

func serveBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Operation string
		Objects   []object
	}
	if json.NewDecoder(r.Body).Decode(&batch) != nil {
		fail(w, http.StatusBadRequest, "Problems parsing JSON")
		return
	}
	for _, wanted := range batch.Objects {
		id, _ := wanted["oid"].(string)
		href := "https://" + r.Host + strings.TrimSuffix(r.URL.Path, "batch") + id
		wanted["actions"] = object{batch.Operation: object{"href": href}}
	}
	send(w, http.StatusOK, object{"objects": batch.Objects})
}
