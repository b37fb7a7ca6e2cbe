//go:build unix

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// standIn writes a sandbox-exec that confines nothing. It keeps the arguments
// and variables of its last call beside itself.
func standIn(t *testing.T, first string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "sandbox-exec")
	script := "#!/bin/sh\n" + first + `
printf '%s\n' "$@" >"$0.arguments"; /usr/bin/env >"$0.variables"
[ "$1" = -p ] || exit 64
shift 2
while [ "$1" != -- ]; do case $1 in -D*=*) shift ;; *) exit 64 ;; esac; done
shift; exec "$@"
`
	// A parallel test's fork would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return program
}

func launchThrough(t *testing.T, sandboxExec string, plan Plan) (box *Sandbox, output string, err error) {
	t.Helper()
	output = filepath.Join(t.TempDir(), "output")
	file, err := os.Create(output)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	plan.Env = append(plan.Env, "PATH=/usr/bin:/bin")
	options := Options{Stdin: file, Stdout: file, Stderr: file, ProxyVariables: true}
	if box, err = openSeatbelt(sandboxExec, plan, options); err == nil {
		box, err = box.withMain(plan, options)
	}
	if err == nil {
		t.Cleanup(func() {
			box.Kill()
			box.Wait()
			box.Network.Close()
		})
	}
	return box, output, err
}

func contentOf(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestSeatbeltLaunch(t *testing.T) {
	sandboxExec := standIn(t, "")
	box, output, err := launchThrough(t, sandboxExec, Plan{
		Command: []string{"sh", "-c", `printf '[%s]' "$@" "$MallocNanoZone" "$HTTPS_PROXY"; exit 7`, "sh", "-p", "a b", "", "x=$y"},
		Env:     []string{"MallocNanoZone=0", "DYLD_PRINT_X=1"},
		Mounts:  []Mount{{Kind: ReadOnly, Path: "/usr", Source: "/usr"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	if status := box.Wait(); status != 7 || box.Backend != Seatbelt || box.ProxyPassword == "" {
		t.Errorf("status %d from %+v", status, box)
	}
	want := fmt.Sprintf("[-p][a b][][x=$y][0][http://egressbox:%s@%s]", box.ProxyPassword, box.Network.ProxyAddr)
	if got := contentOf(t, output); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	arguments := contentOf(t, sandboxExec+".arguments")
	for text, want := range map[string]bool{
		"(deny default)": true, "\n-DP0=/usr\n": true, box.ProxyPassword: false,
		fmt.Sprintf(`(allow network-outbound (remote tcp "localhost:%d"))`, box.Network.ProxyAddr.Port()): true,
	} {
		if strings.Contains(arguments, text) != want {
			t.Errorf("want %v for %q in:\n%s", want, text, arguments)
		}
	}
	if variables := contentOf(t, sandboxExec+".variables"); strings.Contains(variables, "Malloc") || strings.Contains(variables, "DYLD_") {
		t.Errorf("the loader's variables reached sandbox-exec:\n%s", variables)
	}
}

func TestSeatbeltPassesSignalsOn(t *testing.T) {
	box, _, err := launchThrough(t, standIn(t, ""), Plan{Command: []string{"sleep", "60"}})
	if err == nil {
		err = box.Signal(syscall.SIGTERM)
	}
	if err != nil {
		t.Fatal(err)
	}
	if status := box.Wait(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("status %d", status)
	}
}

// On macOS, Go calls a stop by SIGSTOP "continued".
func TestSeatbeltTakesNoStopForAnExit(t *testing.T) {
	for _, signal := range []string{"STOP", "TSTP", "TTIN"} {
		box, _, err := launchThrough(t, standIn(t, ""), Plan{Command: []string{"sh", "-c", "kill -" + signal + " $$; exit 7"}})
		if err != nil {
			t.Fatal(err)
		}
		ended := make(chan int, 1)
		go func() { ended <- box.Wait() }()
		select {
		case status := <-ended:
			t.Fatalf("SIG%s ended the command with status %d", signal, status)
		case <-box.Stopped():
		}
		if err := box.Signal(syscall.SIGCONT); err != nil {
			t.Fatal(err)
		}
		if status := <-ended; status != 7 {
			t.Errorf("after SIG%s, the status is %d", signal, status)
		}
	}
}

func TestSeatbeltRunsManyCommands(t *testing.T) {
	sandboxExec := standIn(t, `echo >>"$0.calls"`)
	box, err := openSeatbelt(sandboxExec, Plan{}, Options{ProxyVariables: true})
	if err != nil {
		t.Fatal(err)
	}
	defer box.Network.Close()
	defer box.Kill()
	callsBefore := len(contentOf(t, sandboxExec+".calls"))
	// The output ends once the command and all that it started have gone.
	begin := func(script string) (*Process, *bufio.Reader) {
		output, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		t.Cleanup(func() { output.Close() })
		_ = output.SetDeadline(time.Now().Add(time.Minute))
		process, err := box.Exec(Command{Args: []string{"sh", "-c", `sleep 600 & echo "$HTTPS_PROXY"; ` + script}, Env: []string{"PATH=/usr/bin:/bin"}, Stdout: writer})
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewReader(output)
		if line, _ := lines.ReadString('\n'); !strings.Contains(line, box.ProxyPassword) {
			t.Errorf("the proxy is %q", line)
		}
		return process, lines
	}
	wantEnd := func(process *Process, output io.Reader, want int) {
		t.Helper()
		if _, err := io.ReadAll(output); err != nil || process.Wait() != want {
			t.Errorf("got %v and status %d, want %d", err, process.Wait(), want)
		}
	}
	ended, leftBehind := begin("exit 3")
	killed, killedOutput := begin("wait")
	bystander, bystanderOutput := begin("wait")
	killed.Kill()
	wantEnd(killed, killedOutput, statusKilled)
	if err := bystander.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	wantEnd(bystander, bystanderOutput, 128+int(syscall.SIGHUP))
	ended.Wait()
	box.Kill()
	box.Wait()
	wantEnd(ended, leftBehind, 3)
	if calls := len(contentOf(t, sandboxExec+".calls")) - callsBefore; calls != 3 {
		t.Errorf("%d of 3 commands went through sandbox-exec", calls)
	}
	if _, err := box.Exec(Command{Args: []string{"true"}}); err == nil {
		t.Error("a command ran after the end")
	}
}

func TestSeatbeltRunsAProgramWithAnEqualsSignInItsPath(t *testing.T) {
	program := filepath.Join(t.TempDir(), "a=b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	box, _, err := launchThrough(t, standIn(t, ""), Plan{Command: []string{program, "-c", "exit 3"}})
	if err != nil || box.Wait() != 3 {
		t.Errorf("it did not run: %v", err)
	}
}

func TestFailedSeatbeltLaunchRunsNothing(t *testing.T) {
	for _, c := range []struct {
		sandboxExec, want string
		mounts            []Mount
		unavailable       bool
	}{
		{standIn(t, "echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71"), "run egressbox outside", nil, true},
		{standIn(t, "echo 'sandbox-exec: unbound variable' >&2; exit 65"), "unbound variable", nil, true},
		{filepath.Join(t.TempDir(), "absent"), "no such file", nil, true},
		{standIn(t, ""), "cannot enforce this: /tmp", []Mount{{Kind: Scratch, Path: "/tmp"}}, false},
	} {
		_, output, err := launchThrough(t, c.sandboxExec, Plan{Command: []string{"echo", "ran"}, Mounts: c.mounts})
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrUnavailable) != c.unavailable || contentOf(t, output) != "" {
			t.Errorf("got %v and output %q, want %q", err, contentOf(t, output), c.want)
		}
	}
	if _, _, err := launchThrough(t, standIn(t, ""), Plan{Command: []string{"no-such-program"}}); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
