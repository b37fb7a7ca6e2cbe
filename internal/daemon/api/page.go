package api

import (
	"embed"
	"net/http"
	"path"
)

//go:embed page openapi.json
var files embed.FS

// page is 401 without a token, as every route that needs one is, but has the same body:
// a browser cannot send the header when it follows a link. That body holds no
// data. Its script signs in, and asks the API for all that it shows.
func (s *Server) page(w http.ResponseWriter, r *http.Request) error {
	if s.credentials.accessOf(r) == anyone {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return sendFile(w, http.StatusUnauthorized, "page/index.html")
	}
	return sendFile(w, http.StatusOK, "page/index.html")
}

func asset(w http.ResponseWriter, r *http.Request) error {
	if path.Ext(r.PathValue("name")) == ".html" {
		return errNoRoute()
	}
	return sendFile(w, http.StatusOK, "page/"+r.PathValue("name"))
}

func describeAPI(w http.ResponseWriter, _ *http.Request) error {
	return sendFile(w, http.StatusOK, "openapi.json")
}

func sendFile(w http.ResponseWriter, status int, name string) error {
	content, err := files.ReadFile(name)
	if err != nil {
		return errNoRoute()
	}
	// Package mime would follow the machine's tables, which often have scripts wrong.
	w.Header().Set("Content-Type", map[string]string{
		".html": "text/html; charset=utf-8",
		".css":  "text/css; charset=utf-8",
		".js":   "text/javascript; charset=utf-8",
		".svg":  "image/svg+xml",
		".json": "application/json",
	}[path.Ext(name)])
	w.WriteHeader(status)
	_, _ = w.Write(content) // it fails only if the client has gone
	return nil
}
