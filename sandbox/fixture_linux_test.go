package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

func eachBackend(t *testing.T, test func(t *testing.T, backend Backend)) {
	t.Parallel()
	for _, backend := range []Backend{Bwrap, Builtin} {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			if backend == Bwrap {
				testneed.Program(t, "bwrap", "bubblewrap")
			}
			test(t, backend)
		})
	}
}

// shellPlan runs a script with the system's programs and nothing else in view.
func shellPlan(script string, mounts ...Mount) Plan {
	plan := Plan{Command: []string{"bash", "-c", script}, Dir: "/", Env: []string{"PATH=/usr/bin:/bin"}, Hostname: "box"}
	for _, name := range []string{"/usr", "/etc", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(name); err == nil {
			plan.Mounts = append(plan.Mounts, Mount{Kind: Symlink, Path: name, Source: target})
		} else if _, err := os.Stat(name); err == nil {
			plan.Mounts = append(plan.Mounts, Mount{Kind: ReadOnly, Path: name, Source: name})
		}
	}
	plan.Mounts = append(append(plan.Mounts, Mount{Kind: Scratch, Path: "/tmp"}), mounts...)
	return plan
}

// begin starts the plan, and returns the reading end of its output and errors.
func begin(t *testing.T, plan Plan, options Options) (*Sandbox, *os.File) {
	t.Helper()
	output, writer, err := os.Pipe()
	must(t, err)
	defer writer.Close()
	options.Stdout, options.Stderr = writer, writer
	box, err := Start(plan, options)
	must(t, err)
	t.Cleanup(func() {
		box.Kill()
		box.Wait()
		box.Network.Close()
		output.Close()
	})
	return box, output
}

func wantOutput(t *testing.T, output io.Reader, want string) {
	t.Helper()
	got, err := io.ReadAll(output)
	must(t, err)
	if strings.TrimSpace(string(got)) != want {
		t.Errorf("output:\n%s\nwant:\n%s", got, want)
	}
}

func realTempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
