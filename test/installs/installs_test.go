//go:build linux

// Package installs runs real package tools and git against servers on the far side.
package installs

import (
	"archive/zip"
	"bytes"
	"net/http"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files holds contents by name.
type files map[string]string

func (f files) zipped(t *testing.T) string {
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

func (f files) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, ok := f[r.URL.Path]; ok {
		_, _ = w.Write([]byte(content))
	} else {
		http.NotFound(w, r)
	}
}

func wantNothingIn(t *testing.T, u *testnet.User, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if u.Exists(path) {
			t.Errorf("%s was made on the host", path)
		}
	}
}
