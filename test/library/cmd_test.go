//go:build linux

package library_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/egressbox/egressbox"
)

func startWithOutput(t *testing.T, cmd *egressbox.Cmd) *bufio.Reader {
	t.Helper()
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	return bufio.NewReader(output)
}

func wantLine(t *testing.T, output *bufio.Reader, want string) {
	t.Helper()
	if line, err := output.ReadString('\n'); line != want {
		t.Fatalf("got %q (%v), want %q", line, err, want)
	}
}

func script(t *testing.T, text string) *egressbox.Cmd {
	t.Helper()
	return start(t, egressbox.Config{}).Command(t.Context(), "sh", "-c", text)
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[*egressbox.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

func TestStreamsFolderAndVariables(t *testing.T) {
	u := asUser(t)
	input := bytes.Repeat([]byte("\x00\xff\n"), 1<<20)
	cmd := script(t, `cat; echo "$PWD $(pwd -P) $A" >&2; exit 3`)
	cmd.Stdin, cmd.Dir, cmd.Env = bytes.NewReader(input), "sub", []string{"A=b=c"}
	sub := u.Mkdir("sub")
	output, err := cmd.Output()
	exit, _ := errors.AsType[*egressbox.ExitError](err)
	if !bytes.Equal(output, input) || statusOf(err) != 3 || string(exit.Stderr) != sub+" "+sub+" b=c\n" {
		t.Errorf("got %d bytes and %#v", len(output), err)
	}

	_, err = script(t, "head -c 9000000 /dev/zero >&2; echo end >&2; false").Output()
	if exit, _ := errors.AsType[*egressbox.ExitError](err); len(exit.Stderr) != 64<<10 || !bytes.HasSuffix(exit.Stderr, []byte("end\n")) {
		t.Errorf("kept %d bytes of standard error", len(exit.Stderr))
	}

	cmd = script(t, "true")
	cmd.Stdin = bytes.NewReader(input)
	must(t, cmd.Run())

	cmd = script(t, "cat")
	cmd.Stdin = iotest.ErrReader(io.ErrUnexpectedEOF)
	if err := cmd.Run(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a failed input gave %v", err)
	}
}

func TestPipesAndSignals(t *testing.T) {
	asUser(t)
	cmd := script(t, `trap 'exit 7' TERM; read -r line; echo "got $line"; while :; do sleep 0.01; done`)
	input, err := cmd.StdinPipe()
	must(t, err)
	output := startWithOutput(t, cmd)
	fmt.Fprintln(input, "it")
	wantLine(t, output, "got it\n")
	must(t, cmd.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); statusOf(err) != 7 {
		t.Errorf("got %v", err)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	asUser(t)
	if err := start(t, egressbox.Config{}).Command(t.Context(), "no-such-program").Run(); !errors.Is(err, egressbox.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	box := start(t, egressbox.Config{})
	cmd := box.Command(t.Context(), "true")
	want := func(text string, err error) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), text) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
	want("has not started", cmd.Wait())
	want("has not started", cmd.Signal(syscall.SIGTERM))
	must(t, cmd.Run())
	want("already started", cmd.Start())
	want("already waited", cmd.Wait())
	want("one command", box.Command(t.Context(), "true").Run())
	must(t, box.Close())
	want("closed", box.Command(t.Context(), "true").Run())
}
