//go:build linux

package approvals_test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestRunningSandboxFollowsTheFile(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	host := testnet.NewHost(t).Web().TCP(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", "the tunnel is open\n")
		testnet.Echo(conn)
	})
	b := startBox(t, u)
	reaches := func() bool { return b.begin(captured + host.Name)() }
	b.fails(proxied + host.Name)
	host.WantUntouched()

	for i, revoke := range []string{"deny", "forget"} {
		u.Run("allow", host.Name).WantStatus(0)
		testkit.Eventually(t, "the rule to apply", reaches)
		wait := b.begin("curl -sNp " + host.Address(7000) + " & curl -sN --noproxy '*' " + host.Address(7000) + "; wait")
		testkit.Eventually(t, "two tunnels", func() bool { return strings.Count(b.Stdout(), "the tunnel is open") == 2*(i+1) })
		u.Run(revoke, host.Name).WantStatus(0)
		b.finishes(wait)
		host.Forget()
		b.fails(proxied + host.Name)
		host.WantUntouched()
		u.Run("forget", host.Name).WantStatus(0)
	}

	u.Run("allow", "--project", host.Name).WantStatus(0).WantStdout(u.Project)
	testkit.Eventually(t, "the project's rule to apply", reaches)
	const broken = "{\n  \"network\": {\"allowedDomains\": [\n"
	u.WriteSettings(broken)
	contains(t, b.WaitFor("keeping the last good rules"), u.SettingsFile)
	b.succeeds(proxied + host.Name)
	u.Run("allow", "other.test").WantStatus(125).WantStderr(u.SettingsFile)
	if got := u.ReadFile(u.SettingsFile); got != broken {
		t.Errorf("the broken file became %q", got)
	}
	u.WriteSettings("{}")
	testkit.Eventually(t, "the mended file to apply", func() bool { return !reaches() })
}

func TestAllowSettlesAnOpenQuestion(t *testing.T) {
	t.Parallel()
	u, hook, host := newUser(t), startReceiver(t), testnet.NewHost(t).Web()
	b := startBox(t, u, "--webhook", hook.url)
	wait := b.begin(captured + host.Name)
	hook.next()
	u.Run("allow", host.Name).WantStatus(0)
	b.finishes(wait)
}

func TestAnswerThatCannotBeSavedHoldsForTheRun(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	s.questions()
	b := startBox(t, u)
	wait := b.begin(proxied + host.Name)
	id := awaitQuestion(t, s.questions, host.Address(80))
	u.WriteSettings("{ half an edit")
	u.Run("approvals", "answer", id, string(approvals.Save)).WantStatus(125).WantStderr("holds for this run, but was not saved")
	b.finishes(wait)
	b.succeeds(captured + "https://" + host.Name)
	b.end().WantStderr(host.Name + " is allowed for this run, but was not saved")
	if got := u.ReadFile(u.SettingsFile); got != "{ half an edit" {
		t.Errorf("the file became %q", got)
	}
}

func TestFiftySavesAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	dotfile := u.WriteFile("~/dotfiles/sandbox.json", "// mine\n{\n\t\"network\": {\n\t\t\"allowedDomains\": [\n\t\t\t\"first.test\", // why\n\t\t],\n\t},\n}\n")
	must(t, os.Chmod(dotfile, 0o640))
	u.Mkdir("~/.config/egressbox")
	u.Symlink(dotfile, u.SettingsFile)
	var savers []*testnet.Process
	for i := range 50 {
		savers = append(savers, u.Start("allow", fmt.Sprintf("n%d.test", i)))
	}
	for _, saver := range savers {
		saver.Wait().WantStatus(0)
	}
	saved := u.ReadFile(dotfile)
	contains(t, saved, "// mine\n", "\"first.test\", // why\n")
	for i := range savers {
		contains(t, saved, fmt.Sprintf("\n\t\t\t\"n%d.test\",\n", i))
	}
	info, err := os.Stat(dotfile)
	must(t, err)
	if target, _ := os.Readlink(u.SettingsFile); target != dotfile || info.Mode().Perm() != 0o640 {
		t.Errorf("the link leads to %q, and the mode is %v", target, info.Mode())
	}
	u.Run("config", "check").WantStatus(0)
}

func TestEditThatIsNotFollowedGetsANotice(t *testing.T) {
	t.Parallel()
	u := testnet.NewUserOnDisk(t, testnet.Ordinary)
	confined, unconfined := startBox(t, u, "-q"), startBox(t, u, "--sandbox", "full-access")
	u.Run("deny", "a.test").WantStatus(0)
	unconfined.WaitFor(u.SettingsFile + ": the change to network.deniedDomains does not reach this command")
	u.Run("mode", "read-only").WantStatus(0)
	confined.WaitFor(u.SettingsFile + ": the change to isolation.mode waits for the next run")
	u.Run("allow", "localhost:5432").WantStatus(0)
	confined.WaitFor("works only by the name")
	repository := u.WriteFile(".egressbox/sandbox.json", `{"network": {"deniedDomains": ["b.test"]}}`)
	confined.WaitFor(repository + ": the change to network.deniedDomains waits for the next run")
}
