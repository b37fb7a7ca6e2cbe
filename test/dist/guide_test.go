//go:build linux && dist

package dist_test

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/guidetest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// throwAwayRoot keeps what apt writes in /usr and /var from the machine. The test network's /etc is a copy already.
const throwAwayRoot = `mount -t tmpfs tmpfs ~/layers
for folder in usr var; do
	mkdir ~/layers/$folder ~/layers/$folder.work
	mount -t overlay overlay -o userxattr,lowerdir=/$folder,upperdir=$HOME/layers/$folder,workdir=$HOME/layers/$folder.work /$folder
done
: >/var/lib/dpkg/statoverride # It names groups that the test network lacks.
sudo() { "$@"; }
`

func TestTheGuidesPackage(t *testing.T) {
	testneed.Program(t, "apt-get", "apt")
	u := testnet.NewUser(t, testnet.Root)
	if !testnet.UsersAreDistinct() {
		t.Skip("only real root may change the files of /usr and /var, even in an overlay")
	}
	u.Mkdir("~/layers")
	u = u.WithDir(filepath.Dir(packed(t, "*.deb"))).
		WithEnv("PATH=/usr/sbin:/usr/bin:/sbin:/bin", "APT_CONFIG="+u.WriteFile("~/apt.conf", `APT::Sandbox::User "root";`))
	guide := guidetest.Read(t, guidetest.Guide, u.Home)
	install := strings.ReplaceAll(guide.Take("sudo apt-get install").Text, "amd64", runtime.GOARCH)
	script := throwAwayRoot + install + "\ncd ~/project\ncommand -v egressbox\n" + guide.Take("egressbox doctor").Text
	u.Exec("unshare", "--mount", "bash", "-ec", script).WantStatus(0).WantStdout("Setting up egressbox", "\n/usr/bin/egressbox\n")
}
