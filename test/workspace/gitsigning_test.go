//go:build linux

package workspace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	cannotSign = `refused git commit --allow-empty -m unsigned; refused git tag -m unsigned unsigned; same "$(git log --format=%s; git tag)" first`
	signs      = `git commit -q --allow-empty -m signed; git tag -m signed signed; `
	isSigned   = `git verify-commit HEAD; git verify-tag signed; `
)

func TestSigningThroughSSHAgent(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "ssh-agent", "openssh-client")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		socket := u.Path("~/agent")
		u.Launch(u.Command("ssh-agent", "-D", "-a", socket)).WaitFor("Agent pid")
		u = u.WithEnv("SSH_AUTH_SOCK=" + socket)
		// People name the key by either of its files.
		key := map[testnet.Account]string{testnet.Root: "~/.ssh/id.pub", testnet.Ordinary: "~/.ssh/id"}[u.Account]
		outside(u, `mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id; ssh-add -q ~/.ssh/id; echo "user@example.com $(cat ~/.ssh/id.pub)" >~/.ssh/signers
			own() { git config --global "$@"; }; own gpg.format ssh; own user.signingKey '`+key+`'; own gpg.ssh.allowedSignersFile '~/.ssh/signers'
			own commit.gpgSign true; own tag.gpgSign true`)
		inside(u, cannotSign, "--git-write").WantStderr("add " + socket + " to network.allowUnixSockets")
		outside(u, `git config user.signingKey '`+key+`'`)
		inside(u, cannotSign, "--git-write")
		if u.Backend == testnet.Bwrap { // the other keeps the repository's own setting
			outside(u, `git config --unset user.signingKey`)
		}
		u.WriteSettings(fmt.Sprintf(`{"network": {"allowUnixSockets": [%q]}}`, socket))
		inside(u, signs+isSigned+`refused grep -r PRIVATE ~/.ssh`, "--git-write").WantAbsent("egressbox:")
		outside(u, isSigned)
	})
}

func TestSigningThroughGPGAgent(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gpg", "gpg")
	testneed.Program(t, "gpg-agent", "gpg-agent")
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		makeRepository(t, u)
		t.Cleanup(func() { u.Exec("gpgconf", "--kill", "all") })
		socket := outside(u, `gpg -q --batch --passphrase '' --quick-generate-key 'Test Üser <user@example.com>' ed25519 sign; gpg -q --check-trustdb
			git config --global commit.gpgSign true; git config --global tag.gpgSign true; gpgconf --list-dirs agent-extra-socket`).Stdout
		inside(u, cannotSign, "--git-write").WantStderr("agent-extra-socket")
		socket = strings.TrimSpace(socket)
		const denial = `{"network": {"allowUnixSockets": [%q]}, "filesystem": {"denyRead": [%q]}}`
		u.WriteSettings(fmt.Sprintf(denial, socket, "~/.gnupg/pubring.kbx"))
		inside(u, cannotSign, "--git-write").WantStderr("denyRead covers the public keys")
		u.WriteSettings(fmt.Sprintf(denial, socket, "~/.gnupg/private-keys-v1.d"))
		inside(u, signs+isSigned+`test ! -e ~/.gnupg/private-keys-v1.d; same "$(gpg --batch --export-secret-keys 2>/dev/null | wc -c)" 0`, "--git-write").
			WantAbsent("egressbox:").WantStderr("[ultimate]")
		outside(u, isSigned)
	})
}

func TestAConfigThatIsHiddenStillDemandsASignature(t *testing.T) {
	u := testnet.NewParallelUser(t)
	makeRepository(t, u)
	u.WriteFile("~/signing", "[commit]\ngpgSign\n[tag]\ngpgSign = yes\n")
	outside(u, `git config include.path '~/signing'`)
	inside(u, cannotSign, "--git-write").WantStderr("goes without " + u.Path("~/signing"))
	outside(u, `git config --unset include.path; git config --global include.path signing`)
	u.WriteSettings(`{"filesystem": {"denyRead": ["~/signing"]}}`)
	inside(u, cannotSign, "--git-write").WantStderr("denyRead covers it")
}
