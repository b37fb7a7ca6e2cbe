//go:build linux

package library_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http2"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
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

func TestTheProcesssOwnVariablesAreStillFiltered(t *testing.T) {
	asUser(t)
	t.Setenv("GITHUB_TOKEN", "secret")
	t.Setenv("PLAIN", "plain")
	cmd := script(t, `echo "$GITHUB_TOKEN $PLAIN $MY_TOKEN"`)
	cmd.Env = append(os.Environ(), "MY_TOKEN=meant")
	if output, err := cmd.Output(); string(output) != " plain meant\n" {
		t.Errorf("got %q and %v", output, err)
	}
	cmd = script(t, "true")
	cmd.Env = []string{"GITHUB_TOKEN"}
	if err := cmd.Run(); !strings.Contains(fmt.Sprint(err), "use Config.Env") {
		t.Errorf("got %v", err)
	}
}

func TestAServerCannotWriteToTheStandardLogger(t *testing.T) {
	asUser(t)
	dropped := make(chan struct{}, 2)
	host := testnet.NewHost(t)
	secure := host.TLSConfig()
	secure.NextProtos = []string{"h2"}
	host.TCP(80, func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nstray bytes")
		_, _ = io.Copy(io.Discard, conn)
		dropped <- struct{}{}
	}).TCP(443, func(raw *net.TCPConn) {
		conn := tls.Server(raw, secure)
		_ = http2.NewFramer(conn, nil).WritePing(false, [8]byte{}) // out of turn
		_, _ = io.Copy(io.Discard, conn)
		dropped <- struct{}{}
	})
	intercepting := fmt.Appendf(nil, `{"network": {"requests": [{"host": "%s:443", "decision": "allow"}]}}`, host.Name)
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	cmd := start(t, egressbox.Config{Allow: []string{host.Name}, Settings: intercepting}).Command(t.Context(), "sh", "-c", "curl $0 https://$0; cat", host.Name)
	input, err := cmd.StdinPipe()
	must(t, errors.Join(err, cmd.Start()))
	<-dropped
	<-dropped
	must(t, errors.Join(input.Close(), cmd.Wait()))
	log.Print("the program's own line")
	if text := logged.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "own line") {
		t.Errorf("the logger got:\n%s", text)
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
	box := start(t, egressbox.Config{})
	if err := box.Command(t.Context(), "no-such-program").Run(); !errors.Is(err, egressbox.ErrNotFound) {
		t.Errorf("got %v", err)
	}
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
	want(os.ErrProcessDone.Error(), cmd.Signal(syscall.SIGTERM))
	want("already started", cmd.Start())
	want("already waited", cmd.Wait())
	must(t, box.Command(t.Context(), "true").Run())
	must(t, box.Close())
	want("closed", box.Command(t.Context(), "true").Run())
}
