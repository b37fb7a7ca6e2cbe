package forgetest

import (
	"encoding/json"
	"net/http"
	"strings"
)

type object = map[string]any

const notAccessible = "Resource not accessible by integration"

func send(w http.ResponseWriter, status int, body object) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, message string) {
	send(w, status, object{"message": message})
}

// serveAPI takes any REST call that the token is good for.
func (f *Forge) serveAPI(w http.ResponseWriter, r *http.Request, token string) {
	repository, route := "", strings.TrimPrefix(r.URL.Path, "/")
	if parts := strings.Split(route, "/"); len(parts) > 2 && parts[0] == "repos" {
		repository, route = parts[1]+"/"+parts[2], strings.Join(parts[3:], "/")
	}
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case r.URL.Path == "/graphql":
		f.serveGraphQL(w, r, token)
		return
	case r.Method == http.MethodDelete && r.URL.Path == "/installation/token":
		f.revoke(token)
		w.WriteHeader(http.StatusNoContent)
		return
	case !f.may(token, repository, restPermissions(r.Method, repository, route)):
		fail(w, http.StatusForbidden, notAccessible)
		return
	case !isRead:
		f.wrote(r.Method + " " + r.URL.Path)
	}
	switch below, isRelease := strings.CutPrefix(route, "releases"); {
	case isRelease && below != "/generate-notes":
		f.serveRelease(w, r, strings.TrimPrefix(below, "/"), f.may(token, repository, writeContents))
	case isRead:
		send(w, http.StatusOK, describe(repository, route))
	default:
		send(w, http.StatusCreated, object{"number": 1})
	}
}

// describe has the fields that gh needs of whatever it reads.
func describe(repository, route string) object {
	workflow := object{"id": 1, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active"}
	run := object{"id": 1, "workflow_id": 1, "status": "completed", "conclusion": "success", "jobs_url": "https://api.github.com/repos/acme/app/actions/runs/1/jobs"}
	switch {
	case route == "actions/workflows":
		return object{"workflows": []object{workflow}}
	case route == "actions/runs":
		return object{"workflow_runs": []object{run}}
	case route == "actions/secrets/public-key":
		return object{"key_id": "1", "key": strings.Repeat("B", 42) + "A="}
	case strings.HasPrefix(route, "actions/workflows/"):
		return workflow
	case strings.HasPrefix(route, "actions/runs/"):
		return run
	default:
		return object{"login": "tester", "full_name": repository, "base": object{"ref": "main"}}
	}
}
