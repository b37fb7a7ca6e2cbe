// Package forgetest is a stand-in for GitHub in tests: real git repositories
// behind git http-backend, Git LFS, enough of the API for gh, and one GitHub App.
// It holds the App's tokens to the permissions that GitHub documents.
package forgetest

import (
	"bytes"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// What the forge accepts and who it is.
const (
	// Token is a personal token that may do everything.
	Token          = "ghp_standInPersonalToken0123456789"
	Owner          = "acme"
	AppID          = "4242"
	InstallationID = 77

	appSlug     = "acme-agent"
	storageHost = "github-cloud.s3.amazonaws.com"
)

// Hosts returns the names that the forge answers to.
func Hosts() []string {
	return []string{"github.com", "api.github.com", "uploads.github.com", "lfs.github.com", storageHost}
}

// A Request is one that reached the forge.
type Request struct {
	Method, Host, Path, Query string
	Header                    http.Header
	// Token is what it presented, as Bearer, token or Basic.
	Token string
}

// A Forge is an [http.Handler]. Every request needs a token, or an address that it has signed.
type Forge struct {
	// TokenLife is how long an installation token lasts. Set it before serving.
	TokenLife time.Duration
	// Overgrant makes installation tokens wider than was asked. Set it before serving.
	Overgrant bool

	git, root string

	mu       sync.Mutex
	requests []Request
	writes   []string
	grants   []Grant
	objects  map[string][]byte
	locks    []lock
	releases []release
}

// New returns a forge with the repositories, each OWNER/NAME with two commits on main.
func New(t testing.TB, repositories ...string) *Forge {
	t.Helper()
	f := &Forge{TokenLife: time.Hour, git: testneed.Program(t, "git", "git"), root: t.TempDir(), objects: map[string][]byte{}}
	const commit = "commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\nM 644 inline README\ndata 2\n"
	for _, repository := range repositories {
		for _, args := range [][]string{{"init", "--quiet", "--bare", "--template=", "--initial-branch=main"}, {"fast-import", "--quiet"}} {
			if err := os.MkdirAll(f.folder(repository), 0o700); err != nil {
				t.Fatal(err)
			}
			command := f.command(repository, args...)
			command.Stdin = strings.NewReader(commit + "1\n" + commit + "2\n")
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("git %s: %v\n%s", args[0], err, output)
			}
		}
	}
	return f
}

func (f *Forge) folder(repository string) string {
	return filepath.Join(f.root, filepath.FromSlash(repository)+".git")
}

func (f *Forge) command(repository string, args ...string) *exec.Cmd {
	command := exec.Command(f.git, args...)
	command.Env = []string{"GIT_DIR=" + f.folder(repository), "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	return command
}

// Ref returns the object that a full ref points to, or "" if there is no such ref.
func (f *Forge) Ref(repository, ref string) string {
	id, _ := f.command(repository, "rev-parse", "--verify", "--quiet", ref).Output()
	return string(bytes.TrimSpace(id))
}

// Requests returns all that has reached the forge.
func (f *Forge) Requests() []Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

// Writes returns the API and LFS writes that succeeded: "METHOD /path", or a mutation's name.
func (f *Forge) Writes() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.writes)
}

func (f *Forge) wrote(what string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, what)
}

func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, token, isBasic := r.BasicAuth()
	if !isBasic {
		_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	}
	f.mu.Lock()
	f.requests = append(f.requests, Request{r.Method, r.Host, r.URL.Path, r.URL.RawQuery, r.Header.Clone(), token})
	f.mu.Unlock()
	host := strings.TrimSuffix(r.Host, ":443")
	switch isAPI := host == "api.github.com" || host == "uploads.github.com"; {
	case host == storageHost || host == "lfs.github.com":
		f.serveObject(w, r)
	case isAPI && strings.HasPrefix(r.URL.Path, "/app/"):
		f.serveApp(w, r, token)
	case !f.may(token, "", readMetadata):
		w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		fail(w, http.StatusUnauthorized, "Bad credentials")
	case isAPI:
		f.serveAPI(w, r, token)
	default:
		f.serveGit(w, r, token)
	}
}

func (f *Forge) serveGit(w http.ResponseWriter, r *http.Request, token string) {
	parts := strings.SplitN(strings.TrimPrefix(r.URL.Path, "/"), "/", 3)
	if len(parts) != 3 {
		http.NotFound(w, r)
		return
	}
	repository := strings.ToLower(parts[0] + "/" + strings.TrimSuffix(parts[1], ".git"))
	needs := readContents
	if strings.Contains(r.URL.RequestURI(), "git-receive-pack") {
		needs = moveRef
	}
	if !f.may(token, repository, needs) {
		fail(w, http.StatusForbidden, "Access to repository not granted")
		return
	}
	if _, err := os.Stat(f.folder(repository)); err != nil {
		http.NotFound(w, r)
		return
	}
	if route, ok := strings.CutPrefix(parts[2], "info/lfs/"); ok {
		f.serveLFS(w, r, route, token, f.may(token, repository, writeContents))
		return
	}
	r = r.Clone(r.Context())
	r.URL.Path = "/" + repository + ".git/" + parts[2]
	// The cgi package refuses a chunked body, which git's back end reads to its end.
	r.TransferEncoding = nil
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no asking
	backend := &cgi.Handler{Path: f.git, Args: []string{"http-backend"}, Dir: f.root, Env: []string{
		"GIT_PROJECT_ROOT=" + f.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=receive.shallowUpdate", "GIT_CONFIG_VALUE_0=true",
	}}
	backend.ServeHTTP(w, r)
}
