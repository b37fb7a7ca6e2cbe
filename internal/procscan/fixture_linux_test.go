package procscan

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/dnsfilter"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
	"github.com/egressbox/egressbox/sandbox"
)

// goClient is where the sandbox sees this program, which under that name is a client with Go's resolver.
const goClient = "/go-client"

func TestMain(m *testing.M) {
	sandbox.Init()
	if os.Args[0] == goClient {
		_, _ = (&net.Resolver{PreferGo: true}).LookupHost(context.Background(), os.Args[1]) // It is blocked.
		return
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// eachBackendAndUser has root run the test once more as an ordinary user.
func eachBackendAndUser(t *testing.T, test func(*testing.T, sandbox.Backend)) {
	if testing.Short() {
		t.Skip("it starts real clients in four sandboxes")
	}
	testneed.Program(t, "bwrap", "bubblewrap")
	for _, backend := range []sandbox.Backend{sandbox.Bwrap, sandbox.Builtin} {
		t.Run(string(backend), func(t *testing.T) { test(t, backend) })
	}
	if os.Geteuid() != 0 {
		return
	}
	const nobody = 65534
	folder := must(os.MkdirTemp("", "procscan"))
	defer os.RemoveAll(folder)
	again := exec.Command(filepath.Join(folder, "test"), "-test.v", "-test.run=^"+t.Name()+"$")
	if err := errors.Join(os.Chmod(folder, 0o755), os.WriteFile(again.Path, must(os.ReadFile("/proc/self/exe")), 0o755)); err != nil {
		t.Fatal(err)
	}
	again.Dir, again.Env = folder, []string{"PATH=/usr/bin:/bin", "CI=" + os.Getenv("CI")}
	again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := again.CombinedOutput()
	if t.Logf("as an ordinary user:\n%s", output); err != nil {
		t.Error(err)
	}
}

// A box is a sandbox that runs a script. Its network namespace has no way out.
type box struct {
	*sandbox.Sandbox
	finder *Finder
	output *os.File
}

func start(t testing.TB, backend sandbox.Backend, script string) *box {
	plan := sandbox.Plan{Command: []string{"bash", "-c", script}, Dir: "/tmp", Env: []string{"PATH=/usr/bin:/bin"}, Hostname: "box"}
	for _, name := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Kind: sandbox.Symlink, Path: name, Source: target})
		} else if _, err := os.Stat(name); err == nil {
			plan.Mounts = append(plan.Mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: name, Source: name})
		}
	}
	for _, name := range slices.Concat(must(filepath.Glob("/etc/java*")), must(filepath.Glob("/etc/alternatives"))) {
		plan.Mounts = append(plan.Mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Path: name, Source: name})
	}
	plan.Mounts = append(plan.Mounts,
		sandbox.Mount{Kind: sandbox.Scratch, Path: "/tmp"},
		sandbox.Mount{Kind: sandbox.ReadOnly, Path: goClient, Source: must(os.Executable())},
		sandbox.Mount{Kind: sandbox.Generated, Path: "/etc/resolv.conf", Content: []byte("nameserver 127.0.0.1\n")},
	)
	output, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	started, err := sandbox.Start(plan, sandbox.Options{Backend: backend, Stdout: writer, Stderr: writer, OpenFolders: []string{"/proc"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		started.Kill()
		started.Wait()
		started.Network.Close()
		started.Folders["/proc"].Close()
		output.Close()
	})
	return &box{started, NewFinder(started.Folders["/proc"]), output}
}

// markOf takes the whole way from a socket to its process's limit on locks.
func (b *box) markOf(from policy.Origin) (uint64, error) {
	inode, err := b.Network.SocketInode(from.Client, from.Server, from.Datagram)
	if err != nil {
		return 0, err
	}
	pid, found := b.finder.Owner(inode)
	if !found {
		return 0, errors.New("no owner")
	}
	mark, found := b.finder.LockLimit(pid)
	if !found {
		return 0, errors.New("no limit")
	}
	return mark, nil
}

// blockAll serves the network during work, and returns the targets that each mark was refused.
func (b *box) blockAll(t *testing.T, work func(*box)) map[uint64][]string {
	var mu sync.Mutex
	refused := map[uint64][]string{}
	note := func(event policy.Event, from policy.Origin) {
		mark, err := b.markOf(from)
		if err != nil {
			t.Errorf("%v from %+v: %v", event.Target(), from, err)
		}
		mu.Lock()
		defer mu.Unlock()
		refused[mark] = append(refused[mark], event.Host.String())
	}
	filter := dnsfilter.New(dnsfilter.Options{ReportFrom: note})
	defer filter.Close()
	p := proxy.New(proxy.Options{ReportFrom: func(event policy.Event, from policy.Origin) proxy.Meter {
		note(event, from)
		return nil
	}})
	defer p.Close()
	serveEach(b.Network.Proxy, p.Serve)
	serveEach(b.Network.Captured, p.ServeCaptured)
	serveEach(b.Network.DNSStreams, filter.ServeTCP)
	serveEach(b.Network.DNSPackets, func(conn *net.UDPConn) error { return filter.ServeUDP(conn) })
	work(b)
	mu.Lock()
	defer mu.Unlock()
	return refused
}

func serveEach[Socket any](sockets []Socket, serve func(Socket) error) {
	for _, socket := range sockets {
		go func() { _ = serve(socket) }() // A failure shows as a missing event.
	}
}
