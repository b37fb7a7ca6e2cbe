//go:build linux

// Package compat_test holds that what each release stored opens whole in the
// binary under test. The releases are built from the git history.
package compat_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	repository = "../.."
	// builds holds a folder for each release, which lasts until `make clean`.
	builds = repository + "/bin/releases"
	// everyKey is a settings file in a release's source that sets each key it knew.
	everyKey = "testdata/config/everything.json"
	// outcomeVariable carries the builds' failures into the test network.
	outcomeVariable = "EGRESSBOX_TEST_RELEASES"
)

var errNoHistory = errors.New("get the history with `git fetch --unshallow`")

// A release is a released commit.
type release string

func TestMain(m *testing.M) {
	// A build may have to fetch modules, so it comes before the test network, which starts this program again.
	if _, isBuilt := os.LookupEnv(outcomeVariable); !isBuilt {
		var outcome string
		if err := buildReleases(); err != nil {
			outcome = fmt.Sprintf("%.8000s", err)
		}
		if err := os.Setenv(outcomeVariable, outcome); err != nil {
			panic(err)
		}
	}
	testnet.Main(m)
}

func listReleases() (releases []release, err error) {
	list, err := os.ReadFile(repository + "/testdata/releases.txt")
	for line := range strings.Lines(string(list)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			releases = append(releases, release(line))
		}
	}
	if len(releases) == 0 {
		return nil, errors.Join(errors.New("no release is listed"), err)
	}
	return releases, nil
}

func buildReleases() error {
	releases, err := listReleases()
	for _, r := range releases {
		err = errors.Join(err, r.build())
	}
	return err
}

func execute(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func (r release) built(name string) string { return filepath.Join(builds, string(r), name) }

func (r release) build() error {
	if _, err := os.Stat(r.built("egressbox")); err == nil {
		return nil
	}
	if err := execute(repository, "git", "cat-file", "-e", string(r)+"^{commit}"); err != nil {
		return fmt.Errorf("this checkout lacks the released commit %s; %w\n%w", r, errNoHistory, err)
	}
	source, err := os.MkdirTemp("", "egressbox-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(source)
	// The binary gets its name last, so that an interrupted build is not taken for a whole one.
	unfinished := r.built(filepath.Base(source))
	for _, step := range [][]string{
		{repository, "git", "archive", "-o", source + "/source.tar", string(r)},
		{source, "tar", "-xf", "source.tar"},
		{source, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "built", "./cmd/egressbox"},
		{".", "install", "-D", "-m644", filepath.Join(source, everyKey), r.built(everyKey)},
		{".", "install", source + "/built", unfinished},
	} {
		if err := execute(step[0], step[1], step[2:]...); err != nil {
			return err
		}
	}
	return os.Rename(unfinished, r.built("egressbox"))
}

// binary lies in the test network's /run, since the ordinary user may not be able to read the checkout.
func (r release) binary() string { return filepath.Join("/run/releases", string(r), "egressbox") }

var installReleases = sync.OnceValues(func() ([]release, error) {
	releases, err := listReleases()
	for _, r := range releases {
		err = errors.Join(err, execute(".", "install", "-D", r.built("egressbox"), r.binary()))
	}
	return releases, err
})

// run runs the release's egressbox as u, and wants it to succeed.
func (r release) run(u *testnet.User, args ...string) testnet.Result {
	return u.Exec(r.binary(), args...).WantStatus(0)
}

// forEachRelease runs test for each release, as root and as an ordinary user, on the disk.
func forEachRelease(t *testing.T, test func(t *testing.T, u *testnet.User, old release)) {
	t.Parallel()
	testnet.Binary(t) // stops a test that is outside the test network, where /run is the real one
	if failure := os.Getenv(outcomeVariable); strings.Contains(failure, errNoHistory.Error()) {
		testneed.Missing(t, failure)
	} else if failure != "" {
		t.Fatal(failure)
	}
	releases, err := installReleases()
	must(t, err)
	for _, old := range releases {
		t.Run(fmt.Sprintf("%.7s", old), func(t *testing.T) {
			t.Parallel()
			testnet.ForEachUserOnDisk(t, func(t *testing.T, u *testnet.User) { test(t, u, old) })
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shell(u *testnet.User, script string) testnet.Result {
	return u.Exec("sh", "-ec", script).WantStatus(0)
}

// inSandbox returns the arguments that run script.
func inSandbox(script string, flags ...string) []string {
	return append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)
}
