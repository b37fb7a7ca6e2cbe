//go:build linux && dist

// Package dist_test runs what `make test-dist` has packed, after the checkout is gone.
package dist_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func packed(t *testing.T, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(os.Getenv("EGRESSBOX_TEST_DIST"), pattern))
	if err != nil || len(matches) != 1 {
		t.Fatalf("%s matches %v (%v); run this with make test-dist", pattern, matches, err)
	}
	return matches[0]
}

func wantMainJob(t *testing.T, u *testnet.User, binary string) {
	t.Helper()
	testneed.Program(t, "curl", "curl")
	allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	u.Exec(binary, "run", "--allow", allowed.Name, "--", "curl", "-fsS", "https://"+allowed.Name).WantStatus(0).WantStdout(testnet.Greeting)
	u.Exec(binary, "run", "--allow", allowed.Name, "--", "curl", "-fsS", "https://"+other.Name).WantFailure().WantStderr("blocked " + other.Name)
	other.WantUntouched()
}

func TestDebianPackage(t *testing.T) {
	testneed.Program(t, "dpkg-deb", "dpkg")
	u := testnet.NewUser(t, testnet.Ordinary)
	u.Exec("dpkg-deb", "--contents", packed(t, "*.deb")).WantStatus(0).
		WantStdout("man1/egressbox.1.gz", "completions/egressbox", "_egressbox", "egressbox.fish", "docs/security.md", "./usr/share/containers/oci/hooks.d/egressbox.json")
	u.Exec("dpkg-deb", "--info", packed(t, "*.deb")).WantStatus(0).WantStdout("bubblewrap (>= 0.6)", "postinst", "prerm")
	// An AppArmor before version 4 would fail at each start on a profile in /etc.
	u.Exec("dpkg-deb", "--contents", packed(t, "*.deb")).WantStdout("./usr/share/egressbox/apparmor/egressbox").WantAbsent("./etc/")
	u.Exec("dpkg-deb", "--extract", packed(t, "*.deb"), u.Path("~/root")).WantStatus(0)
	wantMainJob(t, u, u.Path("~/root/usr/bin/egressbox"))
}

func TestTarball(t *testing.T) {
	u := testnet.NewUser(t, testnet.Ordinary)
	u.Exec("tar", "-xzf", packed(t, "*.tar.gz"), "--strip-components=1", "-C", u.Mkdir("~/unpacked")).WantStatus(0)
	wantMainJob(t, u, u.Path("~/unpacked/egressbox"))
}

func TestInstallFromAClone(t *testing.T) {
	u, binary := testnet.NewUser(t, testnet.Ordinary), packed(t, "installed/bin/egressbox")
	wantMainJob(t, u, binary)
	u.Exec("cat", packed(t, "installed/share/containers/oci/hooks.d/egressbox.json")).WantStdout(`"path": "` + binary + `"`)
}
