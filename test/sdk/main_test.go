//go:build linux

// Package sdk_test uses egressbox as a host app in Node or Python would.
package sdk_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

const source = "../../sdk/node"

func onBothBackends(t *testing.T, test func(*testing.T, *testnet.User)) {
	t.Helper()
	testneed.Program(t, "curl", "curl")
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			test(t, testnet.NewUser(t, testnet.Ordinary).WithBackend(backend))
		})
	}
}

// pack returns the tarball's content. It works on a copy, to leave nothing in the checkout.
var pack = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "egressbox-pack")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	const script = `cp -R package.json tsconfig.json src "$1" && ln -s "$PWD/node_modules" "$1" && cd "$1" &&
		npm pack --offline --no-update-notifier --ignore-scripts=false --cache cache && mv egressbox-*.tgz packed`
	cmd := exec.Command("sh", "-c", script, "sh", dir)
	cmd.Dir = source
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("npm pack: %w\n%s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "packed"))
})

// installClient makes ~/app a package that has the tarball installed, and nothing else.
func installClient(t *testing.T, u *testnet.User) {
	t.Helper()
	testneed.Program(t, "node", "nodejs")
	testneed.Program(t, "npm", "npm")
	if u.Exec("node", "-e", "process.exit(Symbol.asyncDispose && parseInt(process.versions.node) >= 20 ? 0 : 1)").Status != 0 {
		testneed.Missing(t, "Node 20 or later is not installed (Debian package nodejs)")
	}
	if _, err := os.Stat(source + "/node_modules/typescript"); err != nil {
		testneed.Missing(t, "the npm package typescript is not installed (npm ci --prefix sdk/node)")
	}
	tarball, err := pack()
	must(t, err)
	u.WriteFile("~/app/package.json", `{"type": "module"}`)
	u.WithDir("~/app").Exec("npm", "install", "--offline", "--no-audit", "--no-update-notifier", u.WriteFile("~/egressbox.tgz", string(tarball))).
		WantStatus(0).WantStdout("added 1 package ")
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
