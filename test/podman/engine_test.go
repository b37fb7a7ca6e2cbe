//go:build linux

package podman_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// image holds busybox, curl, bwrap, egressbox and the test authority.
const image = "localhost/tools"

const (
	hooksDir = "/run/hooks.d"
	// binary is where testnet puts egressbox.
	binary = "/run/testnet/bin/egressbox"
)

// An engine is podman, with the image in its store, for a user who has a fresh home.
type engine struct {
	*testnet.User
	t *testing.T
}

// forEachEngine runs test with a rootful and a rootless podman, in parallel subtests.
func forEachEngine(t *testing.T, test func(*testing.T, engine)) {
	t.Helper()
	t.Parallel()
	for name, account := range map[string]testnet.Account{"rootful": testnet.Root, "rootless": testnet.Ordinary} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newEngine(t, account))
		})
	}
}

func newEngine(t *testing.T, account testnet.Account) engine {
	t.Helper()
	u := testnet.NewUser(t, account)
	for program, debianPackage := range map[string]string{
		"podman": "podman", "crun": "crun", "slirp4netns": "slirp4netns", "newuidmap": "uidmap", "iptables": "iptables",
		"/usr/lib/podman/netavark": "netavark", "busybox": "busybox-static", "curl": "curl", "bwrap": "bubblewrap",
	} {
		testneed.Program(t, program, debianPackage)
	}
	if !testnet.UsersAreDistinct() {
		t.Skip("podman needs many user ids, which the test network has only if root starts the tests")
	}
	testnet.Binary(t)
	variables, err := installations[account]()
	if err != nil {
		t.Fatal(err)
	}
	return engine{u.WithEnv(variables...), t}
}

// installations hold what all of an account's tests share: the store, the networks and the pause process.
var installations = map[testnet.Account]func() ([]string, error){
	testnet.Root:     sync.OnceValues(func() ([]string, error) { return install(0) }),
	testnet.Ordinary: sync.OnceValues(func() ([]string, error) { return install(testnet.User{Account: testnet.Ordinary}.ID()) }),
}

// install returns the variables that lead podman to its settings.
func install(id int) ([]string, error) {
	if err := prepareMachine(); err != nil {
		return nil, err
	}
	archive, err := imageArchive()
	if err != nil {
		return nil, err
	}
	// The file that we name replaces the distribution's, whose capabilities a default container has.
	defaults, err := os.ReadFile("/usr/share/containers/containers.conf")
	if err != nil {
		return nil, err
	}
	dir := fmt.Sprintf("/run/podman%d", id)
	settings := strings.NewReplacer(
		"\n[containers]\n", "\n[containers]\ncgroups = 'disabled'\ndefault_ulimits = []\nlog_driver = 'k8s-file'\n",
		"\n[network]\n", "\n[network]\nnetwork_backend = 'netavark'\nnetwork_config_dir = '"+dir+"/networks'\n",
		"\n[engine]\n", "\n[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nruntime = 'crun'\nhooks_dir = ['"+hooksDir+"']\n",
	).Replace(string(defaults))
	storage := fmt.Sprintf("[storage]\ndriver = 'overlay'\ngraphroot = '%[1]s/store'\nrootless_storage_path = '%[1]s/store'\nrunroot = '%[1]s/run'\n", dir)
	err = errors.Join(os.Mkdir(dir, 0o700), os.Chown(dir, id, id),
		os.WriteFile(dir+"/containers.conf", []byte(settings), 0o644), os.WriteFile(dir+"/storage.conf", []byte(storage), 0o644))
	if err != nil {
		return nil, err
	}
	variables := []string{"CONTAINERS_CONF=" + dir + "/containers.conf", "CONTAINERS_STORAGE_CONF=" + dir + "/storage.conf", "XDG_RUNTIME_DIR=" + dir, "TMPDIR=" + dir}
	load := exec.Command("podman", "import", "--quiet", "--change=ENV PATH=/usr/bin:/bin", archive, image)
	load.Dir, load.Env = dir, append([]string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, variables...)
	load.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	if output, err := load.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("importing the image: %w\n%s", err, output)
	}
	return variables, nil
}

func (e engine) podman(args ...string) testnet.Result {
	e.t.Helper()
	return e.Exec("podman", args...)
}

// imageArchive packs the image's files from the machine's own.
var imageArchive = sync.OnceValues(func() (string, error) {
	const root, archive = "/run/image", "/run/image.tar"
	files := []string{testnet.CABundle}
	for _, name := range []string{"busybox", "curl", "bwrap"} {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", err
		}
		libraries, _ := exec.Command("ldd", path).Output() // it fails for a static program
		files = append(append(files, path), regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1)...)
	}
	script := `mkdir -p $1/usr/bin $1/tmp $1/root $1/project && chmod 1777 $1/tmp $1/project && ln -s usr/bin $1/bin
		cp -L --parents $3 $1 && cp $4 $1/usr/bin
		for applet in $(busybox --list); do test -e $1/usr/bin/$applet || ln -s busybox $1/usr/bin/$applet; done
		printf 'root:x:0:0::/root:/bin/sh\n' >$1/etc/passwd
		tar -C $1 -cf $2 . && rm -r $1`
	if output, err := exec.Command("sh", "-ec", script, "sh", root, archive, strings.Join(files, " "), binary).CombinedOutput(); err != nil {
		return "", fmt.Errorf("packing the image: %w\n%s", err, output)
	}
	return archive, nil
})
