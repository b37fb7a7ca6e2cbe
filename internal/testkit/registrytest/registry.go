// Package registrytest serves packages to real package tools.
package registrytest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha1"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"testing/fstest"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func check(t testnet.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Files holds contents by name.
type Files map[string]string

// Zipped returns the files as a zip archive.
func (f Files) Zipped(t testnet.T) string {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, content := range f {
		entry, err := writer.Create(name)
		check(t, err)
		_, err = entry.Write([]byte(content))
		check(t, err)
	}
	check(t, writer.Close())
	return archive.String()
}

func (f Files) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, ok := f[r.URL.Path]; ok {
		_, _ = w.Write([]byte(content))
	} else {
		http.NotFound(w, r)
	}
}

// Tarball returns the files as a .tar.gz.
func Tarball(t testnet.T, contents Files) string {
	tree := fstest.MapFS{}
	for name, content := range contents {
		tree[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o644}
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			tree[folder] = &fstest.MapFile{Mode: fs.ModeDir | 0o755}
		}
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressor)
	check(t, writer.AddFS(tree))
	check(t, writer.Close())
	check(t, compressor.Close())
	return archive.String()
}

// Token is what [Private] demands.
const Token = "the-registrys-token"

// Private answers only those who bring the token, as a bearer, as a password or by itself.
func Private(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if password != Token && strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") != Token {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// GiveCredential writes settings that hold the token for a registry.
func GiveCredential(u *testnet.User, registry *testnet.Host) {
	u.WriteFile("~/token", Token)
	u.WriteSettings(`{"credentials": [{"env": "REGISTRY_TOKEN", "hosts": ["` + registry.Name + `"], "from": {"file": "~/token"}}]}`)
}

// Greeter is an npm package that has an old version and one of today. Each has a program, and an install script that leaves the file "ran".
func Greeter(t testnet.T, registry *testnet.Host) Files {
	served := Files{}
	manifest := func(version, more string) string {
		return fmt.Sprintf(`{"name": "greeter", "version": %q, "bin": {"greeter": "index.js"}, "scripts": {"postinstall": "touch ran"}%s}`, version, more)
	}
	entry := func(version string) string {
		path := "/greeter/-/greeter-" + version + ".tgz"
		served[path] = Tarball(t, Files{"package/package.json": manifest(version, ""), "package/index.js": "#!/bin/sh\necho greeter " + version})
		return manifest(version, fmt.Sprintf(`, "dist": {"tarball": "https://%s%s", "shasum": "%x"}`, registry.Name, path, sha1.Sum([]byte(served[path]))))
	}
	served["/greeter"] = fmt.Sprintf(`{"name": "greeter", "dist-tags": {"latest": "1.1.0"}, "versions": {"1.0.0": %s, "1.1.0": %s},
		"time": {"1.0.0": "2020-01-01T00:00:00Z", "1.1.0": %q}}`, entry("1.0.0"), entry("1.1.0"), time.Now().UTC().Format(time.RFC3339))
	return served
}

// Wheel is a Python package, greeter 1.0, with a program.
func Wheel(t testnet.T) string {
	return Files{
		"greeter.py":                             "def main():\n  print('hello from pip')\nif __name__ == '__main__':\n  main()\n",
		"greeter-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
		"greeter-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeter-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreeter = greeter:main\n",
		"greeter-1.0.dist-info/RECORD":           "",
	}.Zipped(t)
}
