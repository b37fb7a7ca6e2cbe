package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

const (
	toolTimeout = 20 * time.Second
	// A version manager's shim can change its answer while no file that we know of changes.
	answerLifetime = 24 * time.Hour
)

// A toolHost runs the user's own tools, outside any sandbox.
type toolHost struct {
	hosttrust.Host
	dirs dirs.Dirs
}

func newToolHost(request *Request, granted []string) toolHost {
	// `npm run` exports the project's .npmrc to its scripts, and puts packages' programs on PATH.
	underNpm := request.getenv("npm_execpath") != ""
	env := slices.DeleteFunc(slices.Clone(request.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "NODE_OPTIONS" || name == "NODE_PATH" || underNpm && strings.HasPrefix(strings.ToLower(name), "npm_")
	})
	path := slices.DeleteFunc(filepath.SplitList(request.getenv("PATH")), func(folder string) bool { return strings.Contains(folder, "node_modules") })
	env = append(env, "PATH="+strings.Join(path, string(filepath.ListSeparator)), "HOME="+request.Dirs.Home)
	trust := request.Trust.With(request.Project, request.Dirs.Cache).With(granted...)
	return toolHost{hosttrust.Host{Environ: env, Writable: trust.CouldWrite}, request.Dirs}
}

// A savedAnswer is what the state folder keeps, since starting npm takes far longer than a launch.
type savedAnswer struct {
	Version     int       `json:"version"`
	Asked       time.Time `json:"asked"`
	Fingerprint string    `json:"fingerprint"`
	registries
}

// registriesInVariables is for where the tool is missing, as in the shared proxy's image.
func (t tool) registriesInVariables(host toolHost) (registries, error) {
	missing := t.program + " is not on PATH, outside the folders that a sandbox can or once could write"
	found, err := t.interpret(t.settingsIn(host.Environ))
	if err != nil || len(found.Hosts) == 0 {
		return registries{}, fmt.Errorf("%s, and the variable %s holds no URL", missing, t.mainVariable)
	}
	return found, nil
}

func (t tool) registries(host toolHost, program string) (registries, error) {
	savedAt := filepath.Join(host.dirs.State, "presets", t.program+".json")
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
		if filepath.IsAbs(path) && host.Writable(path) {
			return registries{}, fmt.Errorf("%s has settings in %s, which a sandbox can or once could write", t.program, path)
		}
	}
	return answer.registries, nil
}

func (t tool) ask(host toolHost, program string) (registries, error) {
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	host.Environ = slices.Concat(host.Environ, t.quiet)
	output, _, err := host.Output(ctx, hosttrust.Command{Words: append([]string{program}, t.args...), MaxOutput: maxRepositorySize})
	var settings map[string]string
	if err == nil {
		settings, err = t.parse(output)
	}
	if err != nil && !t.isOptional {
		// What it printed may hold a token.
		return registries{}, fmt.Errorf("`%s %s` failed: %w", program, strings.Join(t.args, " "), err)
	}
	return t.interpret(settings)
}

// fingerprint covers the program, its settings files, and the variables that it or they refer to.
func (t tool) fingerprint(host toolHost, program string, files []string) string {
	digest := sha256.New()
	if info, err := os.Stat(program); err == nil {
		fmt.Fprintf(digest, "%q %d %d %q\n", program, info.Size(), info.ModTime().UnixNano(), host.dirs.Home)
	}
	var settings []byte
	for _, path := range files {
		content, _, _ := readRegular(path, maxRepositorySize) // the tool cannot read it either
		fmt.Fprintf(digest, "%q %q\n", path, content)
		settings = append(settings, content...)
	}
	for _, pair := range slices.Sorted(slices.Values(host.Environ)) {
		name, value, _ := strings.Cut(pair, "=")
		isRead := slices.ContainsFunc(t.variablePrefixes, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(name), prefix) })
		if isRead || bytes.Contains(settings, []byte("${"+name)) {
			fmt.Fprintf(digest, "%q %t\n", pair, filepath.IsAbs(value) && host.Writable(value))
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}
