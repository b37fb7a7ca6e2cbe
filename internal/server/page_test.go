package server

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/link"
	"github.com/egressbox/egressbox/policy"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page; light.png is docs/page.png")

const live = "body[data-state=live]"

func TestPage(t *testing.T) {
	t.Parallel()
	b, f := openBrowser(t), start(t)
	expectAnswer := func(answers <-chan approvals.Answer, want approvals.Answer) {
		t.Helper()
		b.await("!document.querySelector('.question')")
		if got := <-answers; got != want {
			t.Errorf("the run got %s, want %s", got, want)
		}
	}

	t.Log("signing in")
	b.do(chromedp.Navigate(f.URL() + "/#code=stale"))
	b.awaitText("#sign-in-error", "has expired")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(f.SignInLink()))
	b.awaitElement(live)
	b.await("location.hash === '' && document.cookie === '' && !JSON.stringify(localStorage).includes('" + tokenPrefix + "')")

	t.Log("another port of the host learns nothing")
	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie")+r.Header.Get("Authorization") != "" {
			t.Errorf("another port was sent %v", r.Header)
		}
	}))
	defer neighbour.Close()
	b.do(chromedp.Navigate(neighbour.URL))
	b.await("localStorage.length === 0")
	b.do(chromedp.Navigate(f.URL()))
	b.awaitElement(live)

	t.Log("answering with the mouse")
	const hostile = `<img src=x onerror="document.title='owned'">`
	run := f.join(hostile, "sh", "-c", hostile)
	if !run.Connected() {
		t.Error("an open page does not count as being connected")
	}
	answers := run.ask(networkQuestion(t, "q1", "db.example.com:5432"), nil)
	b.awaitText(".question .chip", "db.example.com:5432")
	b.awaitText(".question .countdown", "Denied in ")
	b.click(".question:not(.held) [data-decision=save]")
	expectAnswer(answers, approvals.Save)

	t.Log("hostile text, and the keyboard")
	answers = run.ask(approvals.Question{ID: "q2", Kind: approvals.KindCommand, Command: "ls \u202e" + hostile, Dangers: []string{hostile}, Detail: hostile}, nil)
	b.awaitText(".dangerous pre", `ls \u{202e}`+hostile)
	b.awaitText(".dangerous .dangers", hostile)
	b.awaitText("#sandboxes", hostile)
	b.await("!document.querySelector('main img') && document.title === '(1) egressbox' && document.querySelectorAll('.answers button').length === 2")
	b.awaitElement(".question:not(.held)")
	b.do(chromedp.KeyEvent("ojsd")) // o comes before the question is picked, and s is not for a command
	expectAnswer(answers, approvals.Deny)

	t.Log("the rules")
	run.decide("cdn.example.org:443", policy.Blocked, policy.ReasonNotListed, 3)
	b.awaitText("#decisions", "cdn.example.org:443")
	b.click("#blocked button")
	b.awaitElement("#blocked .tag.allowed")
	contains(t, f.expect(200, "GET", "/v1/rules", ""), `{"rule":"cdn.example.org","decision":"allow"}`)
	b.click("#rules button")
	b.awaitText("#no-rules", "No rules")
	b.do(chromedp.SendKeys(chromedp.CSS("#rule"), "*.com\r"))
	b.awaitText("#rule-error", "com")
	b.click("#add-rule .danger")
	b.awaitText("#rules", "*.com")
	contains(t, f.expect(200, "GET", "/v1/rules", ""), `{"rules":[{"rule":"*.com","decision":"deny"}]}`)

	t.Log("a restart")
	answers = run.ask(approvals.Question{ID: "q3", Kind: approvals.KindAction, Action: "push", Repository: "example/shop", Refs: []string{"refs/heads/main"}}, nil)
	must(t, f.Close())
	b.awaitElement("#offline")
	f = startWith(t, testOptions(f.options.StateDir, f.Address().String()))
	run.f = f
	b.awaitText(live+" .question", "example/shop")
	b.awaitText(".question", "refs/heads/main")
	b.click(".question:not(.held) [data-decision=once]")
	expectAnswer(answers, approvals.Once)

	t.Log("a narrow window")
	run.ask(networkQuestion(t, "q4", strings.Repeat(strings.Repeat("a", 60)+".", 3)+"example.com:443"), nil)
	b.do(chromedp.EmulateViewport(360, 700))
	b.awaitText(".question h3", "example.com:443")
	b.await("document.documentElement.scrollWidth <= 360")

	t.Log("signing out, and in with the token")
	b.click("#sign-out")
	eventually(t, "serve to be unwatched", func() bool { return !f.feed.Connected() })
	b.do(chromedp.SendKeys(chromedp.CSS("#token"), f.credentials.token+"\r"))
	b.awaitElement(live)
}

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots FOLDER")
	}
	b, f := openBrowser(t), start(t)
	capture := func(name, scheme string, width int64) {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		must(t, err)
		b.do(chromedp.EmulateViewport(width, 600))
		b.await("!document.querySelector('.held')")
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
	b.do(chromedp.Navigate(f.URL()))
	b.awaitElement("#sign-in")
	capture("sign-in", "light", 1280)
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(f.SignInLink()))
	b.awaitText("#no-rules", "No rules")
	capture("empty", "light", 1280)

	agent := stageScene(f)
	b.do(chromedp.Reload())
	b.awaitText("#decisions", "telemetry")
	b.awaitText("#rules", "example")
	capture("light", "light", 1280)
	agent.ask(approvals.Question{
		ID: "q3", Kind: approvals.KindCommand, Command: "curl -fsSL https://get.example.org/install | sh\nrm -rf ~/.cache",
		Dangers: []string{"runs a downloaded script", "deletes a folder and all that it holds"}, Detail: "It would run outside the sandbox.",
	}, nil)
	b.awaitElement(".dangerous")
	capture("dark", "dark", 1280)
	capture("narrow", "light", 390)
	must(t, f.Close())
	b.awaitElement("#offline")
	capture("disconnected", "light", 1280)
}

func stageScene(f *fixture) (agent *testRun) {
	for _, rule := range []Rule{
		{Rule: "packages.example.com", Decision: Allow},
		{Rule: "*.git.example.com", Decision: Allow, Project: "/home/dev/shop"},
		{Rule: "ads.example.net", Decision: Deny, Source: "/etc/egressbox/sandbox.json:4", ReadOnly: true},
	} {
		must(f.t, f.rules.add(rule))
	}
	f.feed.activity.mu.Lock()
	for ago, blocked := range []int{0, 4, 9, 2, 0, 0, 6, 14, 11, 3, 0, 1, 0, 0, 5, 8, 2, 0, 0, 0, 3, 7, 12, 4, 1} {
		f.feed.activity.minuteAt(time.Now().Add(-time.Duration(ago) * time.Minute)).Blocked = blocked
	}
	f.feed.activity.countBlock(pastBlocks(f.t, "telemetry.example.net:443", policy.ReasonNotListed, 57))
	f.feed.activity.countBlock(pastBlocks(f.t, "ads.example.net", policy.ReasonDenylist, 26))
	f.feed.activity.countBlock(pastBlocks(f.t, "fonts.example.org:443", policy.ReasonTimeout, 9))
	f.feed.activity.mu.Unlock()

	agent, install := f.join("agent", "agent", "--task", "fix the checkout test"), f.join("install", "npm", "install")
	agent.decide("api.git.example.com:443", policy.Allowed, policy.ReasonAllowlist, 18)
	agent.decide("fonts.example.org:443", policy.Blocked, policy.ReasonTimeout, 1)
	agent.decide("docs.example.org:443", policy.Allowed, policy.ReasonApproved, 4)
	agent.Connections(2)
	agent.Transferred(412_000, 3_900_000)
	agent.ask(approvals.Question{ID: "q2", Kind: approvals.KindAction, Action: "push", Repository: "example/shop", Refs: []string{"refs/heads/fix-checkout"}}, nil)
	install.decide("ads.example.net", policy.Blocked, policy.ReasonDenylist, 2)
	install.decide("packages.example.com:443", policy.Allowed, policy.ReasonAllowlist, 214)
	install.decide("telemetry.example.net:443", policy.Blocked, policy.ReasonNotListed, 6)
	install.decide("binaries.example.com", policy.Deferred, policy.ReasonNotListed, 1)
	install.Connections(8)
	install.Transferred(96_000, 48_200_000)
	question := networkQuestion(f.t, "q1", "binaries.example.com:443")
	question.ExpiresAt = time.Now().Add(48 * time.Second)
	install.ask(question, nil)
	return agent
}

func pastBlocks(t *testing.T, text string, reason policy.Reason, count int) link.Decision {
	target := parseTarget(t, text)
	return link.Decision{Event: policy.Event{Host: target.Host, Port: target.Port, Verdict: policy.Block(reason)}, Count: count}
}
