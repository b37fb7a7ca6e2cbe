package broker_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/broker/forgetest"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testneed"
	"github.com/egressbox/egressbox/policy"
)

const appURL = "https://github.com/acme/app.git"

func (b *bench) cloneAndCommit(cloneArgs ...string) {
	b.t.Helper()
	b.succeeds("git", append(append([]string{"clone"}, cloneArgs...), ".")...)
	b.succeeds("git", "commit", "--allow-empty", "-m", "Change")
}

func (b *bench) commitNoise(name string, size int64) {
	b.t.Helper()
	writeFile(b.t, filepath.Join(b.home, name), string(must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), size)))))
	b.succeeds("git", "-c", "core.compression=0", "add", ".")
	b.succeeds("git", "commit", "-m", "Add noise")
}

func TestGitPush(t *testing.T) {
	t.Parallel()
	forge := forgetest.New(t, "acme/app", "acme/other", "acme/listed")
	b := newBench(t, withToken(&config.Actions{
		Repositories: []string{"acme/listed"},
		Branches:     []config.BranchRule{{Pattern: "main", Decision: config.Deny, Source: "file:3"}, {Pattern: "agent/*", Decision: config.Allow}},
	}), forge)
	b.cloneAndCommit("git@github.com:acme/app.git")
	head := strings.TrimSpace(b.succeeds("git", "rev-parse", "HEAD"))
	expect := func(repository, ref string, pushed bool) {
		t.Helper()
		if got := forge.Ref(repository, ref) == head; got != pushed {
			t.Fatalf("%s %s: pushed = %v, want %v", repository, ref, got, pushed)
		}
	}

	b.succeeds("git", "push", "origin", "HEAD:agent/one")
	expect("acme/app", "refs/heads/agent/one", true)
	b.fails("! [remote rejected] main -> main (egressbox policy: push to refs/heads/main is denied by actions.branches main)", "git", "push", "origin", "main")
	b.fails("HEAD -> agent/two (egressbox policy:", "git", "push", "origin", "HEAD:agent/two", "main")
	expect("acme/app", "refs/heads/main", false)
	expect("acme/app", "refs/heads/agent/two", false)
	if questions, events := b.take(); len(questions) != 0 || len(events) != 2 || events[0].Source != "file:3" || events[0].Decision != policy.Blocked {
		t.Fatalf("questions %+v, events %+v", questions, events)
	}

	b.fails("acme/other is not a remote of this project", "git", "push", "https://github.com/acme/other", "HEAD:agent/one")
	expect("acme/other", "refs/heads/agent/one", false)
	b.succeeds("git", "push", "https://github.com/ACME/listed", "HEAD:agent/one")
	expect("acme/listed", "refs/heads/agent/one", true)

	b.succeeds("git", "tag", "v1")
	for _, step := range []struct {
		spec, ref, detail string
		exists            bool
	}{
		{"HEAD:topic", "refs/heads/topic", "git push", true},
		{"v1", "refs/tags/v1", "git push", true},
		{":topic", "refs/heads/topic", "deleting 1", false},
	} {
		b.take()
		b.approve(false)
		b.fails("(egressbox policy: push on acme/app was declined)", "git", "push", "origin", step.spec)
		expect("acme/app", step.ref, !step.exists)
		b.approve(true)
		b.succeeds("git", "push", "origin", step.spec)
		expect("acme/app", step.ref, step.exists)
		questions, _ := b.take()
		if len(questions) != 2 || questions[1].Action != "push" || questions[1].Repository != "acme/app" ||
			!slices.Equal(questions[1].Refs, []string{step.ref}) || !strings.Contains(questions[1].Detail, step.detail) {
			t.Fatalf("push %s asked %+v", step.spec, questions)
		}
	}
}

func TestLargePushFromShallowClone(t *testing.T) {
	t.Parallel()
	forge := forgetest.New(t, "acme/app")
	b := newBench(t, withToken(nil), forge)
	b.cloneAndCommit("--depth=1", appURL)
	b.commitNoise("noise", 50<<20)
	push := []string{"-c", "core.compression=0", "push", "origin", "HEAD:big"}
	b.fails("! [remote rejected] HEAD -> big (egressbox policy:", "git", push...)
	if forge.Ref("acme/app", "refs/heads/big") != "" {
		t.Fatal("the declined push arrived")
	}
	b.approve(true)
	b.succeeds("git", push...)
	if questions, _ := b.take(); len(questions) != 2 || forge.Ref("acme/app", "refs/heads/big") == "" {
		t.Fatalf("want one question for each push, and the branch; got %+v", questions)
	}
}

func pushOf(ref string) string {
	line := fmt.Sprintf("%040d %040d %s\x00report-status", 0, 1, ref)
	return fmt.Sprintf("%04x%s0000", len(line)+4, line)
}

func TestPackIsNotReadAhead(t *testing.T) {
	b := newBench(t, withToken(everything(config.Allow)), http.NotFoundHandler())
	pack := bytes.NewReader(make([]byte, 1<<20))
	request := must(http.NewRequest(http.MethodPost, appURL+"/git-receive-pack", io.MultiReader(strings.NewReader(pushOf("refs/heads/a")), pack)))
	unread, forwarded := 0, 0
	b.upstream = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		unread, forwarded = pack.Len(), len(must(io.ReadAll(r.Body)))
		return &http.Response{Body: http.NoBody}, nil
	})
	must(b.roundTrip(request))
	if unread != 1<<20 || forwarded != len(pushOf("refs/heads/a"))+1<<20 {
		t.Errorf("%d bytes were unread when forwarding began, and %d arrived", unread, forwarded)
	}
}

func TestReadOnlyModeKeepsReads(t *testing.T) {
	t.Parallel()
	settings := withToken(everything(config.Allow))
	settings.Isolation.Mode.Value = config.ReadOnly
	forge := forgetest.New(t, "acme/app")
	b := newBench(t, settings, forge)
	b.cloneAndCommit(appURL)
	b.fails("main -> main (egressbox policy: push is denied in read-only mode)", "git", "push")
	b.succeeds("gh", "api", "graphql", "-f", "query={viewer{login}}")
	b.fails("read-only mode", "gh", "api", "repos/acme/app/issues", "-f", "title=x")
	if len(forge.Writes()) != 0 {
		t.Error(forge.Writes())
	}
}

func TestLFS(t *testing.T) {
	t.Parallel()
	testneed.Program(t, "git-lfs", "git-lfs")
	forge := forgetest.New(t, "acme/app")
	b := newBench(t, withToken(&config.Actions{OtherWrite: config.Deny}), forge)
	b.cloneAndCommit(appURL)
	b.succeeds("git", "lfs", "install", "--local")
	b.succeeds("git", "lfs", "track", "*.bin")
	b.commitNoise("noise.bin", 1000)
	b.fails("egressbox policy: push on acme/app was declined", "git", "push")
	if len(forge.Writes()) != 0 {
		t.Fatal(forge.Writes())
	}
	b.approve(true)
	b.succeeds("git", "push")
	if len(forge.Writes()) != 1 {
		t.Fatalf("want one upload, got %q", forge.Writes())
	}
	b.approve(false)
	b.succeeds("git", "lfs", "fetch", "--all", "origin")
}
