//go:build linux

package sandboxes_test

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// A hostApp reads a command's events, and answers its questions.
type hostApp struct {
	*testnet.Process
	t       *testing.T
	events  *bufio.Scanner
	answers *os.File
	seen    []event
}

type event struct {
	V, Status                                           int
	Type, Run, Name, ID, Host, Command, Decision, Error string
}

func launchHost(t *testing.T, u *testnet.User, args ...string) *hostApp {
	t.Helper()
	events, theirEvents, err := os.Pipe()
	must(t, err)
	defer theirEvents.Close()
	theirAnswers, answers, err := os.Pipe()
	must(t, err)
	defer theirAnswers.Close()
	t.Cleanup(func() { events.Close(); answers.Close() })
	must(t, events.SetReadDeadline(time.Now().Add(2*time.Minute)))
	cmd := u.Command(testnet.Binary(t), slices.Insert(args, 1, "--events", "/dev/fd/3", "--answers", "/dev/fd/4")...)
	cmd.ExtraFiles = []*os.File{theirEvents, theirAnswers}
	return &hostApp{Process: u.Launch(cmd), t: t, events: bufio.NewScanner(events), answers: answers}
}

func (h *hostApp) next(kind string) event {
	h.t.Helper()
	for h.events.Scan() {
		got := decode[event](h.t, h.events.Text())
		same(h.t, got.V, 1)
		if h.seen = append(h.seen, got); got.Type == kind {
			return got
		}
	}
	h.t.Fatalf("no %q came (%v) after %+v\n%s", kind, h.events.Err(), h.seen, h.Stderr())
	return event{}
}

func (h *hostApp) answer(id, decision string) {
	fmt.Fprintf(h.answers, `{"id": %q, "decision": %q}`+"\n", id, decision)
}

// exit reads to the end, and returns the status and how many questions there were.
func (h *hostApp) exit() (status, questions int) {
	h.t.Helper()
	status = h.next("exit").Status
	if h.events.Scan() {
		h.t.Errorf("after the exit came %s", h.events.Text())
	}
	return status, len(slices.DeleteFunc(h.seen, func(e event) bool { return e.Type != "question" }))
}

func TestAHostApprovedForTheRunIsAskedAboutOnce(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		approved, declined := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		h := launchHost(t, u, "start", "--name", "work")
		h.Wait().WantStatus(0)
		started := h.next("started")
		same(t, started.Name, "work")
		b := box{t, u, started.Run}
		for host, decision := range map[*testnet.Host]string{approved: "run", declined: "deny"} {
			first := u.Start(b.args(proxied + host.Name)...)
			question := h.next("question")
			same(t, question.Host, host.Name)
			host.WantUntouched()
			h.answer(question.ID, decision)
			for _, result := range []testnet.Result{first.Wait(), b.sh(proxied + host.Name), b.sh(captured + "https://" + host.Name)} {
				same(t, result.Stdout == testnet.Greeting, host == approved)
			}
		}
		declined.WantUntouched()
		approved.Forget()
		start(t, u).sh(proxied + approved.Name).WantFailure()
		approved.WantUntouched()
		b.stop()
		status, questions := h.exit()
		same(t, [2]int{status, questions}, [2]int{0, 2})
	})
}

func TestAHostAppAnswersForRunAndExec(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "exec"} {
		u, host := newUser(t), testnet.NewHost(t).Web()
		// The command tries to forge an event and an answer.
		script := `echo '{"type": "exit"}' >&3; echo '{"id": "x"}' >&4; ` + proxied + host.Name + "; exit 3"
		args := []string{"run", "--", "sh", "-c", script}
		if command == "exec" {
			args = start(t, u).args(script)
		}
		h := launchHost(t, u, args...)
		same(t, len(h.next("started").Run), 12)
		id := h.next("question").ID
		fmt.Fprintln(h.answers, "nonsense")
		h.answer("other", "run")
		h.answer(id, "yes")
		for range 3 {
			if got := h.next("answer"); got.Error == "" {
				t.Errorf("%s took %+v", command, got)
			}
		}
		host.WantUntouched()
		h.answer(id, "save")
		if got := h.next("answer"); got.Error != "" || !strings.Contains(u.ReadFile(u.SettingsFile), host.Name) {
			t.Errorf("%s did not save: %+v", command, got)
		}
		status, _ := h.exit()
		same(t, status, 3)
		h.Wait().WantStatus(3).WantStdout(testnet.Greeting)
	}
}

func TestAHostAppSavesADenial(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	h := launchHost(t, u, start(t, u).args(proxied+host.Name+" || exit 3")...)
	h.answer(h.next("question").ID, "save-deny")
	same(t, h.next("answer").Error, "")
	status, _ := h.exit()
	same(t, status, 3)
	u.Run("run", "--allow", host.Name, "--", "sh", "-c", proxied+host.Name).WantFailure().WantStderr("denylist")
	host.WantUntouched()
}

func TestAQuestionIsRefusedOnceNobodyCanAnswer(t *testing.T) {
	t.Parallel()
	u, host := newUser(t), testnet.NewHost(t).Web()
	b := start(t, u)
	h := launchHost(t, u, b.args(proxied+host.Name)...)
	h.next("question")
	h.answers.Close()
	h.Wait().WantStatus(22)

	// A reader of the events alone is no approver.
	b.sh(proxied+host.Name, "--events", u.Path("~/events")).WantStatus(22).WantStderr("allow it with: egressbox allow " + host.Name)
	same(t, strings.Contains(u.ReadFile("~/events"), `"reason":"not_listed"`), true)
	host.WantUntouched()
	u.Run("allow", host.Name).WantStatus(0)
	testkit.Eventually(t, "the rule to be followed", func() bool { return b.sh(proxied+host.Name).Status == 0 })
}
