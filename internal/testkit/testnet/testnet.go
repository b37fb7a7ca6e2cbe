// Package testnet runs tests against the real egressbox binary, with real
// clients, in a network that has no route out.
//
//	func TestMain(m *testing.M) { testnet.Main(m) }
//
//	func TestCurl(t *testing.T) {
//		testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
//			allowed, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
//			u.Run("run", "--allow", allowed.Name, "--", "curl", "-sS", "https://"+allowed.Name).
//				WantStatus(0).WantStdout(testnet.Greeting)
//			u.Run("run", "--allow", allowed.Name, "--", "curl", "-fsS", "https://"+other.Name).
//				WantFailure().WantStderr(other.Name)
//			other.WantUntouched()
//		})
//	}
//
// # The machine
//
// [Main] starts the test binary again as root of new user, mount, process and
// network namespaces. To egressbox they are "the host": a test's own listeners
// on 127.0.0.1 are the host's loopback, which parallel tests share, so take port
// 0. /etc is a throw-away copy without the machine's secrets and mirror
// settings, /run is empty, and /tmp is the real one. When the tests end, every
// process and file in the namespaces goes with them.
//
// # The far side
//
// A veth leads to a second network namespace with the resolver and the origins.
// A [Host] is a name and two addresses there that belong to one test. Every
// packet that crosses is recorded as it arrives, whether or not anything
// listens, so [Host.WantUntouched] needs no sleep. The system's trust store and
// Java's hold one authority, which signs for any name.
//
// # Users
//
// A [User] is root or an ordinary user, with a fresh home and project and a clean
// environment. If real root starts the tests, the ordinary user is another uid.
// Otherwise both are the caller's uid under two mappings, and file permissions
// do not separate them: see [UsersAreDistinct]. Homes are on tmpfs; a test of
// what depends on the file system takes [NewUserOnDisk] or [ForEachOnDisk].
//
// EGRESSBOX_TEST_BINARY names a binary to test in place of a fresh build. Where
// the namespaces cannot be made, tests skip, or fail under CI=true. With -short
// nothing is built, and they skip.
package testnet

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// The variables by which one stage of the start-up instructs the next.
const (
	stageVariable  = "EGRESSBOX_TEST_STAGE"
	binaryVariable = "EGRESSBOX_TEST_BINARY"
	buildVariable  = "EGRESSBOX_TEST_BUILD_ERROR"
	homesVariable  = "EGRESSBOX_TEST_HOMES"
)

const binaryPath = "/run/testnet/bin/egressbox"

// The addresses at the two ends of the veth. Origins have others.
var (
	// NearIPv4 and NearIPv6 are the own addresses of the machine that egressbox runs on.
	NearIPv4 = netip.MustParseAddr("192.0.2.1")
	NearIPv6 = netip.MustParseAddr("2001:db8:ffff::1")
	// ResolverIPv4 and ResolverIPv6 answer DNS on port 53, by UDP and TCP.
	ResolverIPv4 = netip.MustParseAddr("192.0.2.53")
	ResolverIPv6 = netip.MustParseAddr("2001:db8:ffff::53")
)

// T is the part of [testing.TB] that the package needs. [Program] supplies one outside tests.
type T interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Options tunes the network for [Program].
type Options struct {
	// Unrecorded leaves out the packet record, which would cost a benchmark time.
	Unrecorded bool
}

// errUnavailable says why this process is not in the test network. It is set before any test runs.
var errUnavailable = errors.New("TestMain must call testnet.Main")

var errShort = errors.New("-short leaves out the tests that need the binary")

// Main runs the tests in the test network, and exits.
func Main(m *testing.M) {
	flag.Parse()
	errUnavailable = errShort
	if !testing.Short() {
		errUnavailable = enter(Options{})
	}
	testneed.Signals()
	os.Exit(m.Run())
}

func need(t T) {
	t.Helper()
	if test, ok := t.(testing.TB); ok && errors.Is(errUnavailable, errShort) {
		test.Skip(errShort)
	}
	if errUnavailable != nil {
		missing(t, "no test network: "+errUnavailable.Error())
	}
}

func missing(t T, what string) {
	t.Helper()
	if test, ok := t.(testing.TB); ok {
		testneed.Missing(test, what)
	}
	t.Fatalf("%s", what)
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testnet: %v", err)
	}
}

// Binary returns the path of egressbox, which is also on every user's PATH
// outside a sandbox. It fails the test if the binary did not build.
func Binary(t T) string {
	t.Helper()
	need(t)
	touchSources()
	if failure := os.Getenv(buildVariable); failure != "" {
		t.Fatalf("egressbox did not build: %s", failure)
	}
	return binaryPath
}

// touchSources lists the module's folders. go test notes what a test opens, and
// would otherwise repeat a cached pass after the binary's sources have changed.
var touchSources = sync.OnceFunc(func() {
	_, _ = os.Stat(os.Getenv(binaryVariable))
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err != nil {
			continue
		}
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), ".") {
				return fs.SkipDir
			}
			return nil
		})
		return
	}
})

// Program is [Main] for a demo or a benchmark: it runs body in the test network,
// and exits with 1 if body failed. What comes before it in main runs three
// times, once outside the namespaces and twice inside.
func Program(options Options, body func(T)) {
	errUnavailable = enter(options)
	t := new(programT)
	need(t)
	body(t)
	t.exit()
}

type programT struct {
	mu       sync.Mutex
	cleanups []func()
	status   int
}

func (*programT) Helper() {}

func (*programT) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (t *programT) Cleanup(cleanup func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *programT) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status = 1
}

func (t *programT) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	t.exit()
}

func (t *programT) exit() {
	t.mu.Lock()
	cleanups := t.cleanups
	t.cleanups = nil
	t.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	t.mu.Lock()
	os.Exit(t.status)
}
