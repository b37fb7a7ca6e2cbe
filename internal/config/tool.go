package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	toolTimeout = 20 * time.Second
	// A version manager's shim can change its answer while no file that we know of changes.
	answerLifetime = 24 * time.Hour
)

// A toolHost runs the user's own tools, outside any sandbox. So it takes no
// program and no setting from a folder that a sandbox can write.
type toolHost struct {
	request  *Request
	writable []string // with no links in them
}

func newToolHost(request *Request, granted []string) toolHost {
	host := toolHost{request: request}
	for _, folder := range append([]string{request.Project, request.Dirs.Cache}, granted...) {
		if folder != "" {
			host.writable = append(host.writable, fsutil.Resolve(folder))
		}
	}
	return host
}

// isExposed reports whether a sandbox could have chosen what is at path.
func (h toolHost) isExposed(path string) bool {
	return h.isWritable(fsutil.Resolve(path)) || passesThrough(path, h.isWritable)
}

func (h toolHost) isWritable(path string) bool {
	return slices.ContainsFunc(h.writable, func(folder string) bool { return fsutil.Within(path, folder) }) ||
		h.request.WasWritable != nil && h.request.WasWritable(path)
}

func (h toolHost) searchPath() []string {
	return slices.DeleteFunc(filepath.SplitList(h.request.getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || strings.Contains(folder, "node_modules") || h.isExposed(folder)
	})
}

func (h toolHost) find(program string) (string, error) {
	for _, folder := range filepath.SplitList(h.request.getenv("PATH")) {
		if !filepath.IsAbs(folder) || strings.Contains(folder, "node_modules") {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil && !h.isExposed(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH, outside the folders that a sandbox can or once could write", program)
}

// variables leaves out what a repository may have had a say in.
func (h toolHost) variables() []string {
	// `npm run` exports the project's .npmrc to its scripts.
	underNpm := h.request.getenv("npm_execpath") != ""
	return slices.DeleteFunc(slices.Clone(h.request.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "NODE_OPTIONS" || name == "NODE_PATH" || underNpm && strings.HasPrefix(strings.ToLower(name), "npm_")
	})
}

func (h toolHost) environment(t tool) []string {
	env := slices.DeleteFunc(h.variables(), func(pair string) bool {
		_, value, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(filepath.SplitList(value), func(path string) bool { return filepath.IsAbs(path) && h.isExposed(path) })
	})
	path := "PATH=" + strings.Join(h.searchPath(), string(filepath.ListSeparator))
	return slices.Concat(env, []string{path, "HOME=" + h.request.Dirs.Home}, t.quiet)
}

// A savedAnswer is what the state folder keeps, since starting npm takes far longer than a launch.
type savedAnswer struct {
	Version     int       `json:"version"`
	Asked       time.Time `json:"asked"`
	Fingerprint string    `json:"fingerprint"`
	registries
}

func (t tool) registries(host toolHost) (registries, error) {
	program, err := host.find(t.program)
	if err != nil {
		return registries{}, err
	}
	savedAt := filepath.Join(host.request.Dirs.State, "presets", t.program+".json")
	var answer savedAnswer
	if content, err := os.ReadFile(savedAt); err != nil || json.Unmarshal(content, &answer) != nil ||
		answer.Version != formatVersion || time.Since(answer.Asked).Abs() > answerLifetime ||
		answer.Fingerprint != t.fingerprint(host, program, answer.Files) {
		found, err := t.ask(host, program)
		if err != nil {
			return registries{}, err
		}
		answer = savedAnswer{formatVersion, time.Now(), t.fingerprint(host, program, found.Files), found}
		if content, err := json.Marshal(answer); err == nil && os.MkdirAll(filepath.Dir(savedAt), 0o700) == nil {
			_ = fsutil.WriteAtomic(savedAt, content, 0o600) // the next run will ask again
		}
	}
	for _, path := range answer.Files {
		if filepath.IsAbs(path) && host.isExposed(path) {
			return registries{}, fmt.Errorf("%s has settings in %s, which a sandbox can or once could write", t.program, path)
		}
	}
	return answer.registries, nil
}

func (t tool) ask(host toolHost, program string) (registries, error) {
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, t.args...)
	command.Dir = filepath.VolumeName(program) + string(filepath.Separator) // no project lies above it
	command.Env, command.WaitDelay = host.environment(t), time.Second
	output, err := command.Output()
	var settings map[string]string
	if err == nil {
		settings, err = stringsOf(output)
	}
	if err != nil {
		// What it printed may hold a token.
		return registries{}, fmt.Errorf("`%s %s` failed: %w", program, strings.Join(t.args, " "), err)
	}
	return t.interpret(settings)
}

// fingerprint covers the program, its settings files, and the variables that it or they refer to.
func (t tool) fingerprint(host toolHost, program string, files []string) string {
	digest := sha256.New()
	if info, err := os.Stat(program); err == nil {
		fmt.Fprintf(digest, "%q %d %d %q\n", program, info.Size(), info.ModTime().UnixNano(), host.request.Dirs.Home)
	}
	var settings []byte
	for _, path := range files {
		content, _, _ := readRegular(path, maxRepositorySize) // the tool cannot read it either
		fmt.Fprintf(digest, "%q %q\n", path, content)
		settings = append(settings, content...)
	}
	for _, pair := range slices.Sorted(slices.Values(host.variables())) {
		name, value, _ := strings.Cut(pair, "=")
		isRead := slices.ContainsFunc(t.variablePrefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(name), prefix) })
		if isRead || bytes.Contains(settings, []byte("${"+name)) {
			fmt.Fprintf(digest, "%q %t\n", pair, filepath.IsAbs(value) && host.isExposed(value))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}
