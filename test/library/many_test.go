//go:build linux

package library_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/egressbox/egressbox"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func onBackends(t *testing.T, test func(*testing.T, egressbox.Config), backends ...string) {
	asUser(t)
	for _, backend := range append(backends, "bwrap", "builtin") {
		t.Run(backend, func(t *testing.T) {
			test(t, egressbox.Config{Settings: fmt.Appendf(nil, `{"isolation": {"backend": %q}}`, backend)})
		})
	}
}

func outputOf(t *testing.T, box *egressbox.Sandbox, script string) string {
	t.Helper()
	output, err := box.Command(t.Context(), "sh", "-c", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestManyCommandsKeepTheirOwnAndLeaveNothing(t *testing.T) {
	onBackends(t, func(t *testing.T, config egressbox.Config) {
		box := start(t, config)
		outputOf(t, box, "true")
		check := wantNoLeak(t)
		var workers sync.WaitGroup
		for i := range 50 {
			workers.Go(func() {
				cmd := box.Command(t.Context(), "sh", "-c", `read word; echo $word; echo $0 >&2; exit $0`, fmt.Sprint(i+1))
				cmd.Stdin, cmd.OnEvent = strings.NewReader(fmt.Sprintln("word", i)), func(egressbox.Event) {}
				output, err := cmd.Output()
				if exit, ok := errors.AsType[*egressbox.ExitError](err); !ok || exit.ExitCode() != i+1 || string(exit.Stderr) != fmt.Sprintln(i+1) || string(output) != fmt.Sprintln("word", i) {
					t.Errorf("command %d gave %q and %v", i, output, err)
				}
				if err := box.Command(t.Context(), "no-such-program").Run(); !errors.Is(err, egressbox.ErrNotFound) {
					t.Errorf("got %v", err)
				}
				ctx, cancel := context.WithCancel(t.Context())
				killed := box.Command(ctx, "sleep", "600")
				err = killed.Start()
				if cancel(); err != nil || !errors.Is(killed.Wait(), context.Canceled) {
					t.Errorf("command %d was not cancelled: %v", i, err)
				}
			})
		}
		workers.Wait()
		check()
	}, "app")
}

func TestInitKeepsNoDescriptorOfAnEndedCommand(t *testing.T) {
	asUser(t)
	box := start(t, egressbox.Config{Settings: []byte(`{"isolation": {"backend": "app"}}`)})
	folder := "/proc/" + strings.TrimSpace(outputOf(t, box, "echo $PPID")) + "/fd"
	count := func() int {
		open, err := os.ReadDir(folder)
		must(t, err)
		return len(open)
	}
	before := count()
	for range 100 {
		outputOf(t, box, "true")
		if box.Command(t.Context(), "no-such-program").Run() == nil {
			t.Fatal("it ran")
		}
	}
	testkit.Eventually(t, "init's descriptors to be closed", func() bool { return count() <= before })
}

func TestACancelledCommandTakesOnlyItsOwnProcesses(t *testing.T) {
	onBackends(t, func(t *testing.T, config egressbox.Config) {
		box := start(t, config)
		const sleeps = `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'sleep 60[0-9]' | sort | tr '\n' ,`
		// The earlier command's process holds its pipe, and Output returns all the same.
		outputOf(t, box, "setsid sleep 601 &")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		cmd := box.Command(ctx, "sh", "-c", "(setsid sleep 602 &); exec sleep 603")
		must(t, cmd.Start())
		testkit.Eventually(t, "the sleeps", func() bool { return outputOf(t, box, sleeps) == "sleep 601,sleep 602,sleep 603," })
		cancel()
		if err := cmd.Wait(); statusOf(err) != 137 || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if got := outputOf(t, box, sleeps); got != "sleep 601," {
			t.Errorf("left are %q", got)
		}
	})
}

func TestACommandHearsOfItsOwnTraffic(t *testing.T) {
	onBackends(t, func(t *testing.T, config egressbox.Config) {
		allowed, blocked := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		var whole, busys, quiets transcript
		into := func(heard *transcript) func(egressbox.Event) {
			return func(event egressbox.Event) { heard.add(fmt.Sprint(event.Decision, " ", event.Target())) }
		}
		config.Allow, config.OnEvent = []string{allowed.Name}, into(&whole)
		box := start(t, config)
		quiet, busy := box.Command(t.Context(), "cat"), box.Command(t.Context(), "curl", "-s", allowed.Name, blocked.Name)
		quiet.OnEvent, busy.OnEvent = into(&quiets), into(&busys)
		input, err := quiet.StdinPipe()
		must(t, errors.Join(err, quiet.Start(), busy.Run(), input.Close(), quiet.Wait()))
		want := "allowed " + allowed.Address(80) + "\nblocked " + blocked.Address(80)
		if busys.String() != want || whole.String() != want || quiets.String() != "" {
			t.Errorf("the command heard %q, its neighbour %q, and the sandbox %q", &busys, &quiets, &whole)
		}
		blocked.WantUntouched()
	})
}

func TestPublishShowsAServerOfAnEarlierCommand(t *testing.T) {
	testneed.Program(t, "python3", "python3")
	onBackends(t, func(t *testing.T, config egressbox.Config) {
		box := start(t, config)
		must(t, box.Command(t.Context(), "python3", "-ISc", `
import os, socket
listener = socket.create_server(("127.0.0.1", 3000))
if os.fork() == 0:
    conn, _ = listener.accept()
    conn.recv(4096)
    conn.sendall(b"HTTP/1.0 200 OK\r\n\r\nserved")`).Run())
		port, err := box.Publish(0, 3000)
		must(t, err)
		address := fmt.Sprint("http://127.0.0.1:", port)
		response, err := http.Get(address)
		must(t, err)
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); string(body) != "served" {
			t.Errorf("got %q", body)
		}
		const most = 256
		for inside := range uint16(most) {
			if _, err := box.Publish(0, 4000+inside); (err == nil) != (inside < most-1) {
				t.Fatalf("port %d of %d: %v", inside+2, most, err)
			}
		}
		must(t, box.Close())
		if _, err := box.Publish(0, 3000); err == nil {
			t.Error("a closed sandbox published a port")
		}
	})
}

func TestCommandsAtOnceAreLimited(t *testing.T) {
	asUser(t)
	const most = 1024
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	box := start(t, egressbox.Config{})
	input, keep, err := os.Pipe()
	must(t, err)
	defer input.Close()
	defer keep.Close()
	var last *egressbox.Cmd
	for i := range most {
		if last = box.Command(t.Context(), "cat"); i == most-1 {
			last = box.Command(ctx, "cat")
		}
		last.Stdin = input
		must(t, last.Start())
	}
	if err := box.Command(t.Context(), "true").Run(); err == nil || !strings.Contains(err.Error(), "which is the most") {
		t.Errorf("got %v", err)
	}
	cancel()
	if last.Wait() == nil {
		t.Error("it was not killed")
	}
	outputOf(t, box, "true")
}
