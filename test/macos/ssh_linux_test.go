package macos

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// The app back end shares the host's loopback as Seatbelt does, so Linux can test the way that ssh takes there.

func TestMain(m *testing.M) { testnet.Main(m) }

func TestConnect(t *testing.T) {
	t.Parallel()
	u := testnet.NewUser(t, testnet.Ordinary).WithStdin("there and back")
	allowed, other := testnet.NewHost(t).TCP(7, testnet.Echo), testnet.NewHost(t).TCP(7, testnet.Echo)
	connect := func(host string) testnet.Result {
		return u.Run("run", "--backend", "app", "--allow", allowed.Name, "--", "egressbox", "connect", host, "7")
	}
	connect(allowed.Name).WantStatus(0).WantStdout("there and back")
	connect(other.Name).WantStatus(125).WantStderr("cannot connect to " + other.Address(7))
	other.WantUntouched()

	u.Run("connect", allowed.Name, "7").WantStatus(125).WantStderr("only inside")
	u.Run("connect", allowed.Name, "ssh").WantStatus(125).WantStderr("not a port")
	u.WithEnv("EGRESSBOX_SOCKS=socks5h://a:hunter2@[").Run("connect", allowed.Name, "7").WantStatus(125).WantAbsent("hunter2")
}

// git's real ssh says its first line to a server that then hangs up.
func TestGitSendsSSHThroughTheProxy(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	testneed.Program(t, "ssh", "openssh-client")
	u := testnet.NewUser(t, testnet.Root)
	greetings := make(chan string, 1)
	allowed := testnet.NewHost(t).TCP(22, func(conn *net.TCPConn) {
		greeting := make([]byte, len("SSH-2.0-"))
		_, _ = io.ReadFull(conn, greeting) // what came is compared below
		greetings <- string(greeting)
	})
	other := testnet.NewHost(t).TCP(22, testnet.Echo)

	// Its path has to survive two shells and ssh's own % signs.
	binary, err := os.ReadFile(testnet.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	program := u.WriteFile(`~/it's "100%h" $here/egressbox`, string(binary))
	list := func(host string) testnet.Result {
		return u.Exec(program, "run", "--backend", "app", "--allow", allowed.Address(22), "--", "git", "ls-remote", "git@"+host+":repo")
	}
	result := list(allowed.Name)
	allowed.WantReached()
	if t.Failed() {
		t.Fatal(result)
	}
	if greeting := <-greetings; greeting != "SSH-2.0-" {
		t.Errorf("the server got %q", greeting)
	}
	list(other.Name).WantFailure().WantStderr("cannot connect to " + other.Address(22))
	other.WantUntouched()
}
