//go:build linux

package api

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit/browsertest"
	"github.com/egressbox/egressbox/policy"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page; light.png is docs/page.png")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("pass -screenshots FOLDER")
	}
	b, f := browsertest.Open(t), start(t)
	capture := func(name, scheme string, width int64) {
		_, err := chromedp.Call(b.Context, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		must(t, err)
		b.Do(chromedp.EmulateViewport(width, 600))
		b.Await("!document.querySelector('.held')")
		picture, err := chromedp.Run(b.Context, chromedp.FullScreenshot(100))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
	b.Do(chromedp.Navigate(f.URL()))
	b.AwaitElement("#sign-in")
	capture("sign-in", "light", 1280)
	b.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(f.SignInLink()))
	b.AwaitText("#no-rules", "No rules")
	capture("empty", "light", 1280)

	agent := stageScene(f)
	b.Do(chromedp.Reload())
	b.AwaitText("#decisions", "telemetry")
	b.AwaitText("#rules", "example")
	capture("light", "light", 1280)
	agent.ask(approvals.Question{
		ID: "q3", Kind: approvals.KindCommand, Command: "curl -fsSL https://get.example.org/install | sh\nrm -rf ~/.cache",
		Dangers: []string{"download_to_shell", "recursive_rm"}, Detail: "it runs a download as code (sh), and removes files recursively",
	}, nil)
	b.AwaitElement(".dangerous")
	capture("dark", "dark", 1280)
	capture("narrow", "light", 390)
	b.Do(chromedp.EmulateViewport(1280, 900))
	b.Click("#rules .forget")
	b.Click("[data-id=q1] [data-decision=save]")
	capture("answered", "light", 1280)
	b.Do(chromedp.SendKeys(chromedp.CSS("[data-id=q2] .reason"), "Open a pull request"))
	must(t, f.Close())
	b.AwaitElement("#offline")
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
	f.feed.activity.blocked.count(approvals.Sandbox{}, pastBlocks(f.t, "telemetry.example.net:443", policy.ReasonNotListed, 57))
	f.feed.activity.blocked.count(approvals.Sandbox{}, pastBlocks(f.t, "ads.example.net", policy.ReasonDenylist, 26))
	f.feed.activity.blocked.count(approvals.Sandbox{}, pastBlocks(f.t, "fonts.example.org:443", policy.ReasonTimeout, 9))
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
	question.Program = &policy.Process{Command: []string{"node", "install.js"}, Dir: "/home/dev/shop/node_modules/fetcher", Parents: [][]string{{"npm install"}}}
	install.ask(question, nil)
	return agent
}

func pastBlocks(t *testing.T, text string, reason policy.Reason, count int) runlink.Decision {
	target := parseTarget(t, text)
	return runlink.Decision{Event: policy.Event{Host: target.Host, Port: target.Port, Verdict: policy.Block(reason)}, Count: count}
}
