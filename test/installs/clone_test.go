//go:build linux

package installs

import (
	"net/http/cgi"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// makeOrigin makes ~/origin.git, which no sandbox sees.
func makeOrigin(u *testnet.User) {
	u.WriteFile("~/source/README", "hello from git\n")
	u.WithDir("~/source").Exec("sh", "-c",
		`git init -q && git add -A && git -c user.name=N -c user.email=n@example.com commit -qm first && git clone -q --bare . ../origin.git`).WantStatus(0)
}

func TestCloneByHTTPSWithThePreset(t *testing.T) {
	t.Parallel()
	git := testneed.Program(t, "git", "git")
	u := testnet.NewUser(t, testnet.Ordinary)
	makeOrigin(u)
	trust := u.WriteFile("~/server.gitconfig", "[safe]\ndirectory = *\n")
	forge := testnet.ClaimHost(t, "github.com").HTTPS(443, &cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + u.Home, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + trust},
	})
	const clone = `git clone -q https://github.com/origin.git && cat origin/README`

	u.Run("run", "--", "sh", "-c", clone).WantFailure().WantStderr("blocked github.com")
	forge.WantUntouched()
	u.Run("run", "--preset", "github", "--", "sh", "-c", clone).WantStatus(0).WantStdout("hello from git")
}

func TestCloneBySSHWithOneRule(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git", "git")
	testneed.Program(t, "ssh", "openssh-client")
	sshd := testneed.Program(t, "sshd", "openssh-server")
	u, forge := testnet.NewUser(t, testnet.Ordinary), testnet.NewHost(t)
	makeOrigin(u)
	u.Launch(u.Command("ssh-agent", "-D", "-a", u.Path("~/agent.sock"))).WaitFor("Agent pid")
	u = u.WithEnv("SSH_AUTH_SOCK=" + u.Path("~/agent.sock"))
	u.Exec("sh", "-c", `for key in host user; do ssh-keygen -q -t ed25519 -N "" -f ~/$key; done; ssh-add -q ~/user`).WantStatus(0)
	knownHosts := u.WriteFile("~/.ssh/known_hosts", forge.Name+" "+u.ReadFile("~/host.pub"))
	// As an ordinary user, sshd needs no further accounts, and no port below 1024.
	settings := u.WriteFile("~/sshd_config", "HostKey "+u.Path("~/host")+"\nAuthorizedKeysFile "+u.Path("~/user.pub")+
		"\nListenAddress "+forge.IPv4.String()+":2222\nStrictModes no\nPidFile none\n")
	forge.ResolveTo(forge.IPv4)
	var server *testnet.Process
	testnet.OnFarSide(t, func() error {
		server = u.Launch(u.Command(sshd, "-D", "-e", "-f", settings))
		return nil
	})
	server.WaitFor("Server listening")
	u.WriteSettings(`{"network": {"allowUnixSockets": ["~/agent.sock"]}, "filesystem": {"allowRead": ["~/.ssh/known_hosts"]}}`)
	// ssh takes its home from passwd, which does not know this test's.
	u = u.WithEnv("GIT_SSH_COMMAND=ssh -o BatchMode=yes -o UserKnownHostsFile=" + knownHosts)
	clone := "git clone -q ssh://" + forge.Address(2222) + u.Path("~/origin.git") + " && cat origin/README && rm -rf origin"

	u.Run("run", "--", "sh", "-c", clone).WantFailure().WantStderr("blocked " + forge.Name)
	forge.WantUntouched()
	for _, backend := range []testnet.Backend{testnet.Bwrap, testnet.Builtin} {
		u.WithBackend(backend).Run("run", "--allow", forge.Address(2222), "--", "sh", "-c", clone).WantStatus(0).WantStdout("hello from git")
	}
}
