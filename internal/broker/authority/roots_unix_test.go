//go:build unix

package authority

import (
	"bytes"
	"path/filepath"
	"syscall"
	"testing"
)

func TestSystemRootsDoNotWaitOnAPipe(t *testing.T) {
	own, pipe := must(New(nil)).PEM(), filepath.Join(t.TempDir(), "ca.pem")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"SSL_CERT_FILE": save(t, own), "NODE_EXTRA_CA_CERTS": pipe}
	if roots, found := SystemRoots(func(name string) string { return files[name] }); !found || !bytes.Equal(roots, own) {
		t.Errorf("found = %v:\n%s", found, roots)
	}
}
