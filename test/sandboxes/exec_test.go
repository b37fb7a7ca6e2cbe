//go:build linux

package sandboxes_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// server answers on port 3000, and logs each request. It goes to the background once it listens.
const server = `
import os, socket
listener = socket.create_server(("127.0.0.1", 3000))
if os.fork() == 0:
    while True:
        conn, _ = listener.accept()
        conn.recv(4096)
        print("x" * 100000, flush=True)
        conn.sendall(b"HTTP/1.0 200 OK\r\n\r\nserved")
        conn.close()
`

func TestAServerOfOneCommandAnswersTheNext(t *testing.T) {
	testneed.Program(t, "python3", "python3")
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		b, other := start(t, u), start(t, u)
		// It keeps the pipes of an exec that has returned.
		u.Run("exec", b.id, "--", "python3", "-IS", "-c", server).WantStatus(0)
		b.sh("echo kept >/tmp/a; echo too >~/b").WantStatus(0)
		b.sh("cat /tmp/a ~/b; " + captured + "localhost:3000 localhost:3000").WantStatus(0).WantStdout("kept\ntoo\nservedserved").WantStderr("discarded")
		other.sh("cat /tmp/a || cat ~/b || " + captured + "localhost:3000").WantFailure().WantAbsent("served")

		address := strings.TrimSpace(u.Run("publish", b.id, "0:3000").WantStatus(0).Stdout)
		response, err := http.Get("http://" + address)
		must(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		same(t, string(body), "served")
		u.Run("publish", other.id, strings.TrimPrefix(address, "127.0.0.1:")+":3000").WantStatus(125).WantStderr("cannot publish")
		b.stop()
		u.Exec("curl", "-s", address).WantStatus(7)
	})
}

func TestFiftyCommandsKeepTheirOwnOutputAndStatus(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		b := start(t, u)
		var all []*testnet.Process
		for i := range 50 {
			all = append(all, u.Start(b.args(fmt.Sprintf(`echo ready; read word; echo "out $word"; echo "err $word" >&2; exit %d`, i))...))
		}
		for _, p := range all {
			p.WaitFor("ready")
		}
		for i, p := range all {
			fmt.Fprintln(p.Stdin, i)
		}
		for i, p := range all {
			result := p.Wait().WantStatus(i)
			same(t, result.Stdout, fmt.Sprintf("ready\nout %d\n", i))
			same(t, result.Stderr, fmt.Sprintf("err %d\n", i))
		}
	})
}

func TestExecKeepsArgumentsStreamsAndStatuses(t *testing.T) {
	onEveryLauncher(t, func(t *testing.T, u *testnet.User) {
		b := start(t, u.WithEnv("AT_START=1"))
		words := []string{"", "a b", "--", "-c", "caf\xe9", "$HOME\n*", strings.Repeat("x", 100_000)}
		same(t, u.Run(append([]string{"exec", b.id, "printf", "[%s]"}, words...)...).WantStatus(0).Stdout, "["+strings.Join(words, "][")+"]")
		input := strings.Repeat("\x00\xff\r\n", 1<<18)
		if u.WithStdin(input).Run("exec", b.id, "cat").WantStatus(0).Stdout != input {
			t.Error("the bytes have changed")
		}

		sub := u.Mkdir("sub")
		same(t, u.WithDir("~/").WithEnv("PASSED=2", "CALLERS=3").Run(b.args(`echo "$PWD $(pwd -P) $AT_START $PASSED $CALLERS $SET"; ls /proc/$$/fd`,
			"-C", "sub", "--env", "PASSED", "--env", "SET=a=\xff")...).WantStatus(0).Stdout, sub+" "+sub+" 1 2  a=\xff\n0\n1\n2\n")

		u.WriteFile("plain", "")
		b.sh("exit 255").WantStatus(255)
		b.sh("kill -TERM $$").WantStatus(143)
		b.sh("true", "-C", "absent").WantStatus(125).WantStderr("cannot enter")
		u.Run("exec", b.id, "./plain").WantStatus(126)
		u.Run("exec", b.id, "no-such-program").WantStatus(127).WantStderr("no-such-program")
		u.Exec("bash", "-c", `egressbox exec $0 yes | head -1; echo ${PIPESTATUS[0]}; egressbox exec $0 sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1 | grep -v egressbox`, b.id).
			WantStdout("y\n141\n1\n2\n3\n")
	})
}

func TestASignalReachesItsOwnCommandAlone(t *testing.T) {
	onEveryLauncher(t, func(t *testing.T, u *testnet.User) {
		b := start(t, u)
		bystander := b.begin("echo ready; read line")
		for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
			p := b.begin(fmt.Sprintf("trap 'exit 9' %d; sleep 600 >/dev/null 2>&1 & echo ready; wait", signal))
			must(t, p.Signal(signal))
			p.Wait().WantStatus(9)
		}
		p := b.begin("echo ready; read line")
		must(t, p.Signal(syscall.SIGTSTP))
		awaitStopped(t, p.Pid)
		fmt.Fprintln(bystander.Stdin)
		bystander.Wait().WantStatus(0)
		must(t, p.Signal(syscall.SIGCONT))
		fmt.Fprintln(p.Stdin)
		p.Wait().WantStatus(0)
	})
}

// A shell ignores the signals of job control in $(…), and nohup and & ignore others.
func TestNoCommandInheritsWhatTheCallerOfStartIgnored(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	id := u.Exec("bash", "-c", "trap '' HUP INT QUIT PIPE TSTP TTIN TTOU; egressbox start").WantStatus(0).Stdout
	b := box{t, u, strings.TrimSpace(id)}
	defer b.stop()
	// Signals 32 and 33 are the C library's own, which its posix_spawn, as in make, leaves ignored.
	b.sh(`echo "[$((0x$(sed -n 's/^SigIgn:.//p' /proc/self/status) & ~(3 << 31)))]"`).WantStdout("[0]")
}

func TestATimeoutOrAKillEndsOneCommandsProcesses(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		b := start(t, u)
		b.sh("setsid sleep 601 >/dev/null 2>&1 &").WantStatus(0)
		bystander := b.begin("echo ready; exec sleep 602")
		const scatter = `(setsid sleep 603 &); bash -c 'ulimit -Sx 5; env -i setsid sleep 604 &'; trap '' HUP TERM; echo ready; sleep 605`
		killed := b.begin(scatter)
		b.awaitSleeps("601 602 603 604 605")
		must(t, killed.Kill())
		b.awaitSleeps("601 602")

		b.sh(scatter, "--timeout", "200ms").WantStatus(124).WantStderr("--timeout of 200ms")
		same(t, b.sleeps(), "601 602")
		b.sh("exit 3", "--timeout", "1h").WantStatus(3)
		must(t, bystander.Signal(syscall.SIGTERM))
		bystander.Wait().WantStatus(143)
	})
}

func TestUnderAHardLimitOnLocksATimeoutReachesTheGroup(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	b := box{t, u, strings.TrimSpace(u.Exec("bash", "-c", "ulimit -x 100; egressbox start").WantStatus(0).Stdout)}
	defer b.stop()
	b.begin("echo ready; exec sleep 601")
	b.awaitSleeps("601")
	b.sh("sleep 602 & sleep 603", "--timeout", "200ms").WantStatus(124)
	b.awaitSleeps("601")
}

func TestExecPassesTheCommandGate(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.WriteFile("build/file", "")
	u.WriteSettings(`{"commands": {"rules": [{"prefix": ["touch", "no"], "decision": "deny"}]}}`)
	b := start(t, u)
	u.Run("exec", b.id, "-c", "rm -rf build").WantStatus(126).WantStderr("needs an approver")
	u.Run("exec", b.id, "touch", "no").WantStatus(126)
	u.Run("exec", b.id, "-c", "[[ -e build/file ]] && touch yes").WantStatus(0)
	if u.Exists("no") || !u.Exists("yes") {
		t.Error("the wrong command ran")
	}
	h := launchHost(t, u, "exec", b.id, "-c", "rm -rf build")
	question := h.next("question")
	same(t, question.Command, "rm -rf build")
	h.answer(question.ID, "once")
	h.Wait().WantStatus(0)
	same(t, u.Exists("build"), false)
}

func TestExecJoinsARunAndEndsWithIt(t *testing.T) {
	onEveryLauncher(t, func(t *testing.T, u *testnet.User) {
		b, run := startRun(t, u, "--name", "agent")
		u.Run("ps").WantStdout(b.id, "agent", u.Project, "sh -c")
		u.Run("exec", "agent", "printenv", "EGRESSBOX_RUN").WantStatus(0).WantStdout(b.id)
		beside := b.begin(forever)
		run.Stdin.Close()
		run.Wait().WantStatus(7)
		beside.Wait().WantStatus(137).WantStderr("the sandbox has ended")
		same(t, len(list(t, u)), 0)
	})
}

func TestCommandsShareAnOverlayAndCredentials(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		const secret = "a-long-enough-secret"
		host := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, "real:", r.Header.Get("Authorization") == "Bearer "+secret)
		}))
		u.WriteSettings(fmt.Sprintf(`{"credentials": [{"env": "KEY", "hosts": [%q], "from": {"env": "REAL"}}]}`, host.Name))
		b := start(t, u.WithEnv("REAL="+secret), "--overlay", "--allow", host.Name)
		b.sh(`echo "$KEY" >kept; env`).WantStatus(0).WantAbsent(secret)
		b.sh(proxied + `-H "Authorization: Bearer $(cat kept)" https://` + host.Name).WantStatus(0).WantStdout("real: true")
		u.WithEnv("KEY="+secret).Run("exec", "--env", "KEY", b.id, "env").WantStatus(0).WantAbsent(secret)
		b.stop().WantStderr("kept aside (1 new)")
		same(t, u.Exists("kept"), false)
		u.Run("changes", "apply", b.id).WantStatus(0)
		same(t, u.Exists("kept"), true)
	})
}

func TestEachExecSaysThatThereIsNoBoundary(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	outside := u.WriteFile("~/outside", "seen")
	for _, flag := range []string{"--backend=app", "--sandbox=full-access"} {
		b := start(t, u, flag)
		b.sh("cat "+outside, "-q").WantStatus(0).WantStdout("seen").WantStderr("sandbox switched off")
		p := b.begin("sleep 600 & echo ready; wait")
		processes := family(b.owner())
		b.stop()
		p.Wait().WantStatus(137)
		awaitGone(t, processes...)
	}
	start(t, u).sh("cat " + outside).WantFailure().WantAbsent("switched off")
}

func TestATrustedToolRunsOutsideALiveSandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	outside := u.WriteFile("~/outside", "ready\n")
	u.WriteSettings(`{"commands": {"rules": [{"prefix": ["tail"], "decision": "allow", "outside": true}]}}`)
	b := start(t, u)
	u.Run("exec", b.id, "head", outside).WantFailure()
	u.Run("exec", "--timeout", "100ms", b.id, "tail", "-f", outside).WantStatus(124)
	tool := u.Start("exec", b.id, "tail", "-f", outside)
	tool.WaitFor("ready")
	processes := family(b.owner())
	b.stop()
	tool.Wait().WantStatus(137)
	awaitGone(t, processes...)
}
