//go:build linux

package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/browsertest"
	"github.com/egressbox/egressbox/policy"
)

const live = "body[data-state=live]"

// A pageFixture is a signed-in page, with a serve of its own.
type pageFixture struct {
	*fixture
	*browsertest.Browser
}

func TestPage(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	t.Parallel()
	tab := browsertest.Open(t)
	for name, test := range map[string]func(*testing.T, pageFixture){
		"a card that ends moves no other":            testEndedCardsKeepTheirPlace,
		"a question moves no panel":                  testQuestionsMoveNoPanel,
		"what comes to the pointer takes no click":   testUnaimedButtons,
		"keys keep their place":                      testKeys,
		"a reason outlasts the connection":           testReasonOutlastsTheConnection,
		"any blocked host can be found":              testFindingBlockedHosts,
		"unlisted hosts have a panel":                testUnlistedHosts,
		"tabs share a session":                       testTabsShareASession,
		"a phone shows whole names":                  testPhone,
		"a question in the background is made known": testNotifications,
	} {
		t.Run(name, func(t *testing.T) {
			p := pageFixture{start(t), tab.In(t)}
			p.Do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(p.SignInLink()))
			p.AwaitElement(live)
			test(t, p)
		})
	}
}

// askAbout raises a question about ID.example.com, from a run of its own.
func (p pageFixture) askAbout(id string) (*testRun, <-chan approvals.Answer) {
	run := p.join(id)
	answers := run.ask(networkQuestion(p.t, id, id+".example.com:443"), nil)
	p.AwaitElement(card(id))
	return run, answers
}

func card(id string) string { return "[data-id=" + id + "]" }

func choice(id string, answer approvals.Answer) string {
	return card(id) + " [data-decision=" + string(answer) + "]"
}

// awaitSweep returns once every card that has ended could have been taken away.
func (p pageFixture) awaitSweep() {
	p.Await("[...document.querySelectorAll('.ended')].every((card) => Date.now() > card.endedAt + 2600)")
}

func (p pageFixture) wantUnder(at browsertest.Point, selector string) {
	p.t.Helper()
	p.Want(fmt.Sprintf("%s.closest(%q)", at.Under(), selector))
}

func wantAnswer(t *testing.T, answers <-chan approvals.Answer, want approvals.Answer) {
	t.Helper()
	testkit.Eventually(t, "the answer "+string(want), func() bool { return len(answers) > 0 })
	if got := <-answers; got != want {
		t.Fatalf("the answer is %s, want %s", got, want)
	}
}

func testEndedCardsKeepTheirPlace(t *testing.T, p pageFixture) {
	leaver, _ := p.askAbout("first")
	_, second := p.askAbout("second")
	_, third := p.askAbout("third")
	at := p.PointAt(choice("second", approvals.Save))
	leaver.Close()
	p.AwaitText(card("first"), "No longer waiting")
	p.awaitSweep()
	p.ClickAt(at, 2)
	wantAnswer(t, second, approvals.Save)
	p.AwaitText(card("second")+" .outcome", "Saved")
	p.awaitSweep()
	p.wantUnder(at, card("second")+" .outcome")
	p.ClickAt(at, 1)

	p.PointAt("#sign-out")
	p.Await("!document.querySelector('.ended')")
	p.Click(choice("third", approvals.SaveDeny))
	wantAnswer(t, third, approvals.SaveDeny)
}

func testQuestionsMoveNoPanel(t *testing.T, p pageFixture) {
	for _, width := range []int64{1280, 700} {
		id := fmt.Sprint("w", width)
		p.Do(chromedp.EmulateViewport(width, 700))
		p.join("blocked"+id).decide(id+".example.org:443", policy.Blocked, policy.ReasonNotListed, 1)
		allow := fmt.Sprintf("[aria-label='Allow %s.example.org']", id)
		at := p.PointAt(allow)
		run, _ := p.askAbout(id)
		run.decide("busier.example.org:443", policy.Blocked, policy.ReasonNotListed, 9)
		p.AwaitText("#chart-total", map[int64]string{1280: "10 ", 700: "20 "}[width])
		p.wantUnder(at, allow)
		p.ClickAt(at, 1)
		p.AwaitText("#toast", "Saved: allow "+id)
		p.PointAt("#sign-out")
	}
}

func testUnaimedButtons(t *testing.T, p pageFixture) {
	run, _ := p.askAbout("first")
	at := p.PointAt(choice("first", approvals.Save))
	run.Close()
	p.Await("!document.querySelector('.question')")
	_, answers := p.askAbout("later")
	p.Await("document.querySelector('.unaimed') && !document.querySelector('.held')")
	p.wantUnder(at, choice("later", approvals.Save))
	p.ClickAt(browsertest.Point{X: at.X + 2, Y: at.Y}, 1)
	p.AwaitText("#toast", "Nothing was done")
	p.Click(choice("later", approvals.Run))
	wantAnswer(t, answers, approvals.Run)
}

func testKeys(t *testing.T, p pageFixture) {
	var answers []<-chan approvals.Answer
	for _, id := range []string{"a", "b", "c", "d"} {
		_, each := p.askAbout(id)
		answers = append(answers, each)
	}
	run := p.join("agent")
	dangerous := run.ask(approvals.Question{ID: "rm", Kind: approvals.KindCommand, Command: "rm -r x", Dangers: []string{"recursive_rm"}}, nil)
	p.Await("document.querySelector('.dangerous')?.takesKeysAt < Date.now()")
	p.Do(chromedp.KeyEvent("s"))
	p.AwaitText("#toast", "Pick a question")
	// The page's clock stands still, so the keys come at once however slow the machine is.
	p.Want("Date.now = ((now) => () => now)(Date.now())")
	p.Do(chromedp.KeyEvent("jjrxoo"))
	wantAnswer(t, answers[1], approvals.Run)
	wantAnswer(t, answers[2], approvals.SaveDeny)
	wantAnswer(t, answers[3], approvals.Once)
	p.AwaitText(card("d"), "Allowed once")
	p.AwaitText("#toast", "Press the key again")
	p.Do(chromedp.KeyEvent("s"))
	p.AwaitText("#toast", "does not take")

	t.Log("a question that ends by itself does not pass the keys on")
	run.Close()
	p.AwaitElement(".dangerous.ended")
	p.Do(chromedp.KeyEvent("o"))
	p.AwaitText("#toast", "has ended")
	p.Do(chromedp.KeyEvent("kd"))
	wantAnswer(t, answers[0], approvals.Deny)
	if len(dangerous) > 0 {
		t.Error("a quick key ran a dangerous command")
	}
}

func testReasonOutlastsTheConnection(t *testing.T, p pageFixture) {
	// While window.cut is set, no request gets through. Setting it ends those that are open.
	p.Want(`window.line = new AbortController(), window.fetch = ((real) => (path, options) => window.cut ? Promise.reject(new Error())
		: real(path, {...options, signal: AbortSignal.any([options.signal, line.signal])}))(fetch)`)
	p.open("GET", "/v1/events", "") // so that the runs go on waiting
	_, typedIn := p.askAbout("typed")
	_, other := p.askAbout("other")
	p.Do(chromedp.SendKeys(chromedp.CSS(card("typed")+" .reason"), "no"))
	p.Want("dispatchEvent(new StorageEvent('storage')) && document.activeElement.checkVisibility()") // as when another tab signs in
	p.AwaitElement(live)
	p.Do(chromedp.KeyEvent("t "))

	p.Want("window.cut = true, line.abort(), window.line = new AbortController()")
	p.AwaitText(card("typed"), "The connection was lost")
	p.awaitSweep()
	p.Want("document.querySelectorAll('.question').length === 1 && document.querySelector('.panels').offsetLeft > 420")
	p.Do(chromedp.KeyEvent("ok, "))
	p.Want("delete window.cut")
	p.Await("document.querySelector('[data-id=other]')?.takesKeysAt < Date.now() && !document.querySelector('.ended')")
	p.Do(chromedp.KeyEvent("ask ops"))
	p.Want("document.activeElement.value === 'not ok, ask ops' && document.querySelectorAll('.question').length === 2")
	p.Click(choice("typed", approvals.Deny))
	wantAnswer(t, typedIn, approvals.Deny)
	if len(other) > 0 {
		t.Error("a letter of the reason answered another question")
	}
}

func testFindingBlockedHosts(_ *testing.T, p pageFixture) {
	run := p.join("scan")
	for i := range 130 {
		run.decide(fmt.Sprintf("host%d.example.com:443", i), policy.Blocked, policy.ReasonNotListed, 2)
	}
	run.decide("rare.example.org:443", policy.Blocked, policy.ReasonNotListed, 1)
	p.AwaitText("#more-blocked", "31 more")
	p.PointAt("#blocked button")
	p.Do(chromedp.SendKeys(chromedp.CSS("#find-blocked"), "Rare"))
	p.Await("document.querySelector('#blocked').children.length === 1")
	p.Click("#blocked button")
	p.AwaitText("#rules", "rare.example.org")
}

func testUnlistedHosts(_ *testing.T, p pageFixture) {
	run := p.join("rollout")
	run.decide("listed.example.com:443", policy.Allowed, policy.ReasonAllowlist, 1)
	p.AwaitText("#decisions", "listed.example.com")
	p.Await("document.querySelector('#unlisted-panel').hidden")
	run.decide("new.example.org:443", policy.Allowed, policy.ReasonOpen, 3)
	p.AwaitText("#unlisted", "new.example.org")
	p.Await("document.querySelectorAll('.offender').length === 1")
	p.Click("#unlisted button")
	p.AwaitText("#rules", "new.example.org")
}

func testTabsShareASession(t *testing.T, p pageFixture) {
	other := p.NewTab()
	other.Do(chromedp.Navigate(p.URL()))
	other.Click("#sign-out")
	p.AwaitText("#status", "Signed out")
	p.AwaitText("#sign-in", "egressbox approvals link")
	testkit.Eventually(t, "runs to stop waiting for the page", func() bool { return !p.feed.Connected() })
	other.Do(chromedp.SendKeys(chromedp.CSS("#token"), p.credentials.token+"\r"))
	p.AwaitElement(live)
}

func testPhone(t *testing.T, p pageFixture) {
	p.Do(chromedp.EmulateViewport(360, 700))
	name, project := strings.Repeat("nightly-integration-", 4), "/home/dev"+strings.Repeat("/a-long-folder", 5)+"/last"
	for _, id := range []string{"1", "2"} {
		run := p.joinAs(approvals.Sandbox{ID: id, Name: name + id, Project: project})
		run.decide("example.com:443", policy.Allowed, policy.ReasonAllowlist, 1)
		run.ask(networkQuestion(t, "q"+id, "example.org:443"), nil)
	}
	brief := p.joinAs(approvals.Sandbox{ID: "7c1f09a4e2b6", Command: []string{"node", project + "/worker.js", "--shard", "3"}})
	brief.decide("example.net:443", policy.Blocked, policy.ReasonNotListed, 1)
	brief.Close()
	p.AwaitText("#decisions", "worker.js --shard 3")
	p.AwaitText("#sandboxes", name+"2")
	p.AwaitText(card("q2"), "Denied in")
	p.Want("document.documentElement.scrollWidth <= 360 && !document.body.innerText.includes('7c1f09a4e2b6')")
	p.Want(`[...document.querySelectorAll('main *')].filter((element) => /nightly|last$|shard/.test(element.textContent))
		.every((element) => element.scrollWidth <= element.clientWidth)`)
	p.Want("document.querySelector('.countdown').getBoundingClientRect().bottom <= document.querySelector('.asker strong').getBoundingClientRect().top")

	t.Log("a finger could be on its way to any card")
	p.Do(chromedp.EmulateViewport(360, 1400, chromedp.EmulateMobile, chromedp.EmulateTouch))
	_, answers := p.askAbout("last")
	at := p.PointAt(choice("last", approvals.Save))
	p.Do(chromedp.TapXY(5, 5))
	p.expect(200, "POST", "/v1/approvals/q1", `{"decision": "deny"}`)
	p.AwaitText(card("q1"), "Answered elsewhere: Deny")
	p.awaitSweep()
	p.Do(chromedp.TapXY(at.X, at.Y))
	wantAnswer(t, answers, approvals.Save)
}

func testNotifications(t *testing.T, p pageFixture) {
	permit := func(setting browser.PermissionSetting) {
		_, err := chromedp.Call(p.Context, browser.SetPermission, browser.SetPermissionParams{
			Permission: &browser.PermissionDescriptor{Name: "notifications"}, Setting: setting, Origin: p.URL(),
		})
		must(t, err)
	}
	permit(browser.PermissionSettingDenied)
	p.Click("#notify")
	p.AwaitText("#toast", "blocks notifications")
	permit(browser.PermissionSettingGranted)
	p.Click("#notify")
	p.Await("document.querySelector('#notify').checked && localStorage.length === 2")
	// A headless browser has no desktop to look at, and its tabs all have the focus.
	p.Want(`window.shown = [], window.Notification = class extends Notification {
		constructor(...args) { super(...args); shown.push(this); }
		close() { super.close(); this.isClosed = true; }
	}`)
	p.Want("document.hasFocus = () => true")
	p.askAbout("watched")
	p.Want("document.hasFocus = () => false")
	run, _ := p.askAbout("unseen")
	p.Want("shown.length === 1 && shown[0].body === 'unseen wants to connect to unseen.example.com:443'")
	p.Want("shown[0].dispatchEvent(new Event('click')) && document.activeElement.dataset.id === 'unseen'")
	run.Close()
	p.Await("shown[0].isClosed")

	flood := p.join("flood")
	for i := range 8 {
		flood.ask(networkQuestion(t, fmt.Sprint("f", i), "example.com:443"), nil)
	}
	p.AwaitElement(card("f7"))
	p.Want("shown.filter(({isClosed}) => !isClosed).length <= 5 && shown.length > 5")
}

func TestStreamEndsWithItsSession(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a heartbeat")
	}
	t.Parallel()
	f := start(t)
	session := f.credentials.session(time.Now().Add(heartbeat - time.Second))
	if status := f.open("GET", "/v1/events", "", "Authorization", "Bearer "+session).StatusCode; status != 200 || !f.feed.Connected() {
		t.Fatalf("status %d", status)
	}
	testkit.Eventually(t, "the stream to end", func() bool { return !f.feed.Connected() })
}
