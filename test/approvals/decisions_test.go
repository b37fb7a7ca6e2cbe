//go:build linux

package approvals_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

// An approver runs ./visit in a sandbox. It returns how to answer the next
// question, which must be about target, and how to wait for the run's end.
type approver func(*testing.T, *testnet.User) (answer func(target string, decision approvals.Answer), wait func())

func visit(u *testnet.User, flags ...string) (wait func()) {
	run := u.Start(append(append([]string{"run"}, flags...), "--", "./visit")...)
	return func() { run.Wait().WantStatus(0) }
}

func (r *receiver) nextAbout(target string) post {
	r.t.Helper()
	asked := r.next()
	if targetOf(asked.Question) != target {
		r.t.Fatalf("asked about %s, not %s", targetOf(asked.Question), target)
	}
	return asked
}

func reviewerSettings(r *receiver) string {
	return fmt.Sprintf(`{"approvals": {"reviewer": "auto_review", "reviewerCommand": ["curl", "-fsS", "--data-binary", "@-", %q]}}`, r.url)
}

var approvers = map[string]approver{
	"terminal": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		w := windowtest.Open(t, u)
		w.Enter("egressbox run -- ./visit")
		keys := map[approvals.Answer]string{approvals.Once: "y", approvals.Run: "r", approvals.Save: "s", approvals.SaveProject: "p", approvals.Deny: "n", approvals.SaveDeny: "x"}
		return func(target string, decision approvals.Answer) { w.Answer(target, keys[decision]) }, func() { w.Finish(0) }
	},
	"webhook": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		hook := startReceiver(t)
		return func(target string, decision approvals.Answer) { hook.nextAbout(target).answer(decision) }, visit(u, "--webhook", hook.url)
	},
	"webhook, then API": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		hook, s := startReceiver(t), startServe(t, u, anyPort)
		// Nobody reads the list, and the answer follows the question at once.
		return func(target string, decision approvals.Answer) {
			asked := hook.nextAbout(target)
			asked.reply(http.StatusAccepted, "")
			s.answer(asked.ID, decision)
		}, visit(u, "--webhook", hook.url)
	},
	"reviewer": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		reviewer := startReceiver(t)
		u.WriteSettings(reviewerSettings(reviewer))
		return func(target string, decision approvals.Answer) {
			reviewer.nextAbout(target).reply(http.StatusOK, string(decision)+"\n")
		}, visit(u)
	},
	"API": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		s := startServe(t, u, anyPort)
		s.questions()
		return func(target string, decision approvals.Answer) {
			s.answer(awaitQuestion(t, s.questions, target), decision)
		}, visit(u)
	},
	"approvals command": func(t *testing.T, u *testnet.User) (func(string, approvals.Answer), func()) {
		startServe(t, u, anyPort)
		u.Run("approvals").WantStatus(0).WantStdout("No question is open")
		list := func() []approvals.Question {
			return decode[questionList](t, u.Run("approvals", "--json").WantStatus(0).Stdout).Approvals
		}
		return func(target string, decision approvals.Answer) {
			u.Run("approvals", "answer", awaitQuestion(t, list, target), string(decision)).WantStatus(0)
		}, visit(u)
	},
}

func TestEachDecisionThroughEachApprover(t *testing.T) {
	t.Parallel()
	ways := map[string]string{"terminal": "terminal", "webhook": "webhook", "webhook, then API": "api", "reviewer": "reviewer", "API": "api", "approvals command": "cli"}
	cases := map[string]func(*testing.T){}
	for name, start := range approvers {
		cases[name+"/proxied"] = func(t *testing.T) { checkDecisions(t, start, ways[name], proxied, "connect") }
		cases[name+"/captured"] = func(t *testing.T) { checkDecisions(t, start, ways[name], captured, "transparent") }
	}
	together(t, cases)
}

// checkDecisions visits a host for each decision, on port 443 and then on 80.
func checkDecisions(t *testing.T, start approver, way, curl, via string) {
	u := newUser(t)
	decisions := []approvals.Answer{approvals.Once, approvals.Run, approvals.Save, approvals.SaveProject, approvals.Deny, approvals.SaveDeny}
	hosts, urls := map[approvals.Answer]*testnet.Host{}, ""
	for _, decision := range decisions {
		hosts[decision] = testnet.NewHost(t).Web()
		urls += fmt.Sprintf(" https://%[1]s http://%[1]s", hosts[decision].Name)
	}
	script := "#!/bin/sh\n" + strings.Replace(curl, "-o /dev/null", "-w '%{http_code}\\n'", 1) + urls + " | grep -v hello >statuses\n"
	wantReached := func(folder, want string) {
		t.Helper()
		got := strings.NewReplacer("200\n", "+", "403\n", "-", "000\n", "-").Replace(u.ReadFile(folder + "/statuses"))
		if got != want {
			t.Errorf("reached %q, want %q, for each of %v twice", got, want, decisions)
		}
	}

	u.WriteFile("visit", script)
	answer, wait := start(t, u)
	for _, decision := range decisions {
		answer(hosts[decision].Address(443), decision)
		if decision == approvals.Once {
			answer(hosts[decision].Address(80), approvals.Deny)
		}
	}
	wait()
	wantReached(u.Project, "+-++++++----")
	hosts[approvals.Deny].WantUntouched()
	contains(t, u.ReadFile(u.AuditLog),
		fmt.Sprintf(`"via":%q,"host":%q,"port":443,"decision":"allowed","reason":"approved","rule":"","approver":%q`, via, hosts[approvals.Once].Name, way),
		fmt.Sprintf(`"rule":%q,"approver":%q`, hosts[approvals.Deny].Name, way),
		fmt.Sprintf(`"via":%q,"host":%q,"port":443,"decision":"blocked","reason":"declined"`, via, hosts[approvals.Deny].Name))

	visit(u, "--ask", "never")()
	wantReached(u.Project, "----++++----")
	u.WriteFile("~/elsewhere/visit", script)
	visit(u.WithDir("~/elsewhere"), "--ask", "never", "--allow", hosts[approvals.Deny].Name, "--allow", hosts[approvals.SaveDeny].Name)()
	wantReached("~/elsewhere", "----++--++--")
	hosts[approvals.SaveDeny].WantUntouched()
}

func TestOneQuestionServesManyConnections(t *testing.T) {
	t.Parallel()
	u, hook, host := newUser(t), startReceiver(t), testnet.NewHost(t).Web()
	b := startBox(t, u, "--webhook", hook.url, "--name", "many")
	// Each client has sent its first bytes, and so is waiting, before the answer comes.
	const many = "-v -Z --parallel-immediate 'https://%s/[1-8]'"
	wait := b.begin(fmt.Sprintf(proxied+many+" & "+captured+many+" && wait $!", host.Name, host.Name))
	asked := hook.next()
	testkit.Eventually(t, "all the clients to connect", func() bool {
		// curl writes a line's "> " apart from its text, so the other curl can come between them.
		return strings.Count(b.Stderr(), "CONNECT "+host.Address(443)+" HTTP/1.1") == 8 && strings.Count(b.Stderr(), "Client hello") == 8
	})
	host.WantUntouched()
	if asked.Rule != host.Name || asked.Sandbox.Name != "many" || asked.Sandbox.Project != u.Project || asked.Sandbox.Command[0] != "sh" {
		t.Errorf("the question is %+v", asked.Question)
	}
	asked.answer(approvals.Run)
	b.finishes(wait)
	b.end()
	hook.wantNoMore()
	if got := len(host.Seen().Requests); got != 16 {
		t.Errorf("%d requests arrived", got)
	}
}

func TestNobodyIsAskedUnderNever(t *testing.T) {
	t.Parallel()
	u, hook, host := newUser(t), startReceiver(t), testnet.NewHost(t).Web()
	s := startServe(t, u, anyPort)
	s.questions()
	u.WriteSettings(reviewerSettings(hook))
	b := startBox(t, u, "--ask", "never", "--webhook", hook.url)
	b.fails(proxied + host.Name)
	b.fails(captured + host.Name)
	b.end().WantStderr("not_listed", "egressbox allow "+host.Name)
	hook.wantNoMore()
	host.WantUntouched()
	contains(t, s.metrics(), "egressbox_approval_wait_seconds_count 0\n")
}

func TestSilenceAndNonsenseAllowNothing(t *testing.T) {
	t.Parallel()
	u, hook, host := newUser(t), startReceiver(t), testnet.NewHost(t).Web()
	b := startBox(t, u, "--webhook", hook.url)
	for complaint, reply := range map[string]func(post){
		"status 500": func(p post) { p.reply(500, decisionBody(approvals.Run)) },
		"maybe":      func(p post) { p.answer("maybe") },
		"redirects":  func(p post) { p.replies <- http.RedirectHandler(hook.url, http.StatusTemporaryRedirect).ServeHTTP },
		"EOF":        func(p post) { p.replies <- func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) } },
	} {
		wait := b.begin(proxied + host.Name)
		reply(hook.next())
		if wait() {
			t.Errorf("%s allowed it", complaint)
		}
		contains(t, b.WaitFor(complaint), "no answer from the webhook")
	}
	hook.wantNoMore()

	u.WriteSettings(`{"approvals": {"timeout": "1s"}}`)
	u.Run("run", "--webhook", hook.url, "--", "sh", "-c", captured+host.Name+" & "+proxied+host.Name+" || wait $!").
		WantFailure().WantStderr(host.Address(80) + " (timeout)")
	host.WantUntouched()
}

func TestReviewerPassesToTheOthers(t *testing.T) {
	t.Parallel()
	u, reviewer, hook, host := newUser(t), startReceiver(t), startReceiver(t), testnet.NewHost(t).Web()
	u.WriteSettings(reviewerSettings(reviewer))
	b := startBox(t, u, "--webhook", hook.url)
	wait := b.begin(proxied + host.Name)
	first := reviewer.next()
	hook.wantNoMore()
	first.answer("pass")
	hook.nextAbout(host.Address(80)).answer(approvals.Once)
	b.finishes(wait)
}

func TestTheManualsReceiver(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(repository + "docs/approvals.md")
	must(t, err)
	program := regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(manual)
	if program == nil {
		t.Fatal("the manual has no receiver")
	}
	u, host := newUser(t).WithEnv("EGRESSBOX_WEBHOOK_SECRET="+secret), testnet.NewHost(t).Web()
	ui := u.Launch(u.Command(testneed.Program(t, "python3", "python3"), u.WriteFile("~/receiver.py", string(program[1])), "0"))
	url := strings.TrimPrefix(ui.WaitFor("/approve"), "listening on ")
	command := []string{"run", "--webhook", url, "--", "curl", "-fsS", "https://" + host.Name}

	u.WithEnv("EGRESSBOX_WEBHOOK_SECRET=" + strings.Replace(secret, "MDEy", "AAAA", 1)).Run(command...).WantFailure().WantStderr("status 401")
	u.WithEnv("EGRESSBOX_WEBHOOK_SECRET=").Run(command...).WantFailure().WantStderr("status 401")
	host.WantUntouched()

	run := u.Start(command...)
	ui.WaitFor(host.Name)
	fmt.Fprintln(ui.Stdin, "run")
	run.Wait().WantStatus(0).WantStdout(testnet.Greeting)
}
