//go:build linux

package forge_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/forgetest"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// clone goes on in a fresh clone with one new commit.
func clone(args string) string {
	return "git clone -q " + args + " /tmp/clone; cd /tmp/clone; git commit -q --allow-empty -m Change\n"
}

func (b *bench) wantRef(repository, ref string, exists bool) {
	b.t.Helper()
	if got := b.Ref(repository, ref) != ""; got != exists {
		b.t.Errorf("%s %s: exists = %v, want %v", repository, ref, got, exists)
	}
}

func TestGitPush(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		b := newBench(t, u)
		b.configure(r, fromVariable, `"branches": {"main": "deny", "agent/*": "allow"}, "repositories": ["acme/listed"]`)
		main := b.Ref("acme/app", "main")
		result, asked := b.run("once", clone("git@github.com:acme/app.git")+`
			git push origin HEAD:agent/one
			git push https://github.com/ACME/listed HEAD:agent/one
			fails git push origin main
			fails git push origin HEAD:agent/two main
			fails git push https://github.com/acme/other HEAD:agent/foreign
			fails git push https://github.com/acme/other :main
			fails git push https://github.com/nobody/nothing HEAD:agent/absent`)
		result.WantStdout(
			"! [remote rejected] main -> main (egressbox policy: push to refs/heads/main is denied by actions.branches main)",
			"! [remote rejected] HEAD -> agent/two (egressbox policy:",
			"! [remote rejected] HEAD -> agent/foreign (egressbox policy: acme/other is not a remote of this project",
			"! [remote rejected] main (egressbox policy: acme/other is not a remote",
			"! [remote rejected] HEAD -> agent/absent (egressbox policy: nobody/nothing is not a remote")
		wantLines(t, "asked", asked)
		wantText(t, b.ReadFile(b.AuditLog), `"via":"`+r.via+`"`, `"reason":"request_rule"`, `"rule":"actions.branches main"`, `"source":"`+b.SettingsFile)
		b.wantRef("acme/app", "agent/one", true)
		b.wantRef("acme/listed", "agent/one", true)
		b.wantRef("acme/app", "agent/two", false)
		if b.Ref("acme/app", "main") != main {
			t.Error("main has moved")
		}
		for _, request := range b.Requests() {
			if strings.Contains(request.Path+request.Query, "receive-pack") && !strings.HasPrefix(request.Path, "/acme/app") && !strings.HasPrefix(request.Path, "/ACME/listed") {
				t.Errorf("part of a foreign push was forwarded: %s?%s", request.Path, request.Query)
			}
		}

		b.configure(r, fromVariable, "")
		for _, decision := range []string{"deny", "once"} {
			approved := decision == "once"
			push := map[bool]string{true: "git push origin ", false: "fails git push origin "}[approved]
			result, asked = b.run(decision, clone("https://github.com/acme/app")+"git tag v1;"+push+"HEAD:topic;"+push+"v1;"+push+":agent/one")
			if declined := strings.Count(result.Stdout, "(egressbox policy: push on acme/app was declined)"); !approved && declined != 3 {
				t.Errorf("want three refusals:\n%s", result)
			}
			wantLines(t, "asked", asked, "push acme/app refs/heads/topic", "push acme/app refs/tags/v1", "push acme/app refs/heads/agent/one")
			b.wantRef("acme/app", "topic", approved)
			b.wantRef("acme/app", "v1", approved)
			b.wantRef("acme/app", "agent/one", !approved)
		}
		wantText(t, b.webhookText(), `"kind":"action"`, "deleting 1")
	})
}

func TestLargePushFromShallowClone(t *testing.T) {
	t.Parallel()
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"branches": {"main": "deny"}`)
	result, asked := b.run("once", clone("--depth=1 -c core.compression=0 https://github.com/acme/app")+`
		test -e .git/shallow; test "$(git config http.version)" = HTTP/1.1
		head -c 50M /dev/urandom >noise; git add noise; git commit -q -m Noise
		fails git push origin main
		git push origin HEAD:big`)
	result.WantStdout("! [remote rejected] main -> main (egressbox policy:")
	wantLines(t, "asked", asked, "push acme/app refs/heads/big")
	b.wantRef("acme/app", "big", true)
}

// The forge must get the start of a pack while the client still holds back its end.
func TestPackStreams(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "curl", "curl")
	const half = 1 << 20
	begun := make(chan struct{})
	forge := testnet.NewHost(t).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first, _ := io.CopyN(io.Discard, r.Body, half/2)
		close(begun)
		rest, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, "got %d bytes", first+rest)
	}))
	u := testnet.NewUser(t, testnet.Ordinary)
	u.WriteSettings(`{"actions": {"push": "allow", "repositories": ["` + forge.Name + `/team/app"]}}`)
	post := []string{"run", "--allow", forge.Name, "--", "curl", "-sS", "--http1.1", "-X", "POST", "-T", "-", "https://" + forge.Name + "/team/app/git-receive-pack"}

	u.WithStdin("not a push").Run(post...).WantStdout("egressbox policy: the push is refused")
	wantLines(t, "forwarded of a bad push", forge.Seen().Requests)

	update := fmt.Sprintf("%040d %040d refs/heads/topic\x00report-status", 0, 1)
	commands := fmt.Sprintf("%04x%s0000", len(update)+4, update)
	client := u.Start(post...)
	go func() {
		defer client.Stdin.Close()
		_, _ = io.WriteString(client.Stdin, commands+strings.Repeat("p", half)) // a failure shows in the count
		select {
		case <-begun:
			_, _ = io.WriteString(client.Stdin, strings.Repeat("p", half))
		case <-client.Ended():
		}
	}()
	client.Wait().WantStatus(0).WantStdout(fmt.Sprintf("got %d bytes", len(commands)+2*half))
}

func TestLFS(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git-lfs", "git-lfs")
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"otherWrite": "deny"`)
	commit := clone("https://github.com/acme/app") + "git lfs install --local; git lfs track '*.bin'; echo large >a.bin; git add .; git commit -q -m Add;"
	result, _ := b.run("deny", commit+"fails git push")
	result.WantStdout("egressbox policy: push on acme/app was declined")
	wantLines(t, "uploads", b.Writes())
	b.run("once", commit+"git push")
	if len(b.Writes()) != 1 {
		t.Errorf("want one upload, got %q", b.Writes())
	}
	result, asked := b.run("deny", clone("https://github.com/acme/app")+"git lfs install --local; git lfs pull; cat a.bin")
	result.WantStdout("large\n")
	wantLines(t, "asked for a download", asked)
}

func TestLFSWithAnAppKeepsLocks(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git-lfs", "git-lfs")
	b := newBench(t, testnet.NewUserOnDisk(t, testnet.Ordinary))
	b.configure(proxied, b.fromApp(), "")
	b.Lock("first.bin")
	b.Lock("theirs.bin")
	commit := clone("https://github.com/acme/app") + `git lfs install --local; git lfs track '*.bin'
		add() { echo $1 >$1; git add .; git commit -q -m Add; }; add ours.bin;`

	result, asked := b.run("deny", commit+"fails git push")
	result.WantStdout("push on acme/app was declined")
	wantLines(t, "asked", asked, "push acme/app refs/heads/main")
	if grants := b.Grants(); len(grants) != 1 || grants[0].Permissions["contents"] != "read" {
		t.Errorf("want only a token that reads before any approval, got %+v", grants)
	}

	result, _ = b.run("once", commit+`git lfs lock ours.bin; git push origin HEAD:ours; git lfs unlock ours.bin
		add theirs.bin; fails git push origin HEAD:theirs`)
	result.WantStdout("Consider unlocking your own locked files", "theirs.bin - somebody-else")
	b.wantRef("acme/app", "ours", true)
	b.wantRef("acme/app", "theirs", false)
}

func TestReadOnlyModeKeepsReads(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "gh", "gh")
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"push": "allow", "tracker": "allow"`)
	result, asked := b.run("once", clone("https://github.com/acme/app")+`
		fails git push
		gh api graphql -f 'query={viewer{login}}'
		fails gh api repos/acme/app/issues -f title=x`, "--sandbox", "read-only")
	result.WantStdout("main -> main (egressbox policy: push is denied in read-only mode)", forgetest.Owner, "tracker is denied in read-only mode")
	wantLines(t, "asked", asked)
	wantLines(t, "writes", b.Writes())
}

func TestUnseenTunnelsToTheForgeAreRefused(t *testing.T) {
	forEachRoute(t, func(t *testing.T, u *testnet.User, r route) {
		b := newBench(t, u)
		b.github.HTTPS(22, b.Forge)
		const connect = "curl -sS https://github.com:22/"
		b.configure(r, fromVariable, "")
		result, _ := b.run("once", "fails "+connect)
		result.WantStderr("github.com", "use an https:// remote")
		if seen := b.github.Seen(); len(seen.Connections) > 0 {
			t.Errorf("the forge saw %+v", seen)
		}
		b.WriteSettings(fmt.Sprintf(`{"network": {"allowedDomains": ["github.com"], "proxyEnv": %t}}`, r.proxyEnv))
		result, _ = b.run("once", connect)
		result.WantStdout("Bad credentials")
	})
}

func TestARunCannotPlantARemoteForTheNext(t *testing.T) {
	t.Parallel()
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"push": "allow", "repositories": ["acme/listed"]`)
	b.run("deny", `fails git remote add other https://github.com/acme/other; git clone -q https://github.com/acme/other planted`, "--git-write")
	result, asked := b.run("deny", `fails git push origin HEAD:planted; git push https://github.com/acme/listed HEAD:refs/heads/planted`, "--directory", "planted")
	wantLines(t, "asked", asked, "push acme/other refs/heads/planted")
	result.WantStderr("a sandbox could have written this repository's config")
	b.wantRef("acme/other", "planted", false)
	b.wantRef("acme/listed", "planted", true)
}

func TestARunCannotRewriteTheProjectsRemotes(t *testing.T) {
	t.Parallel()
	b := newBench(t, testnet.NewUser(t, testnet.Ordinary))
	b.configure(proxied, fromVariable, `"push": "allow"`)
	b.run("deny", clone("https://github.com/acme/app")+"git push origin HEAD:before")
	b.run("deny", "git remote add other https://github.com/acme/other", "--git-write", "--write", ".git")
	_, asked := b.run("deny", clone("https://github.com/acme/other")+"fails git push origin HEAD:after")
	wantLines(t, "asked", asked, "push acme/other refs/heads/after")
	b.wantRef("acme/app", "before", true)
	b.wantRef("acme/other", "after", false)
}
