//go:build linux

package approvals_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/browsertest"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestPage(t *testing.T) {
	t.Parallel()
	const (
		live    = "body[data-state=live]"
		hostile = `<img src=x onerror="document.title='owned'">`
	)
	u, host, refused := testnet.NewUser(t, testnet.Root), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	late := testnet.NewHost(t).Web()
	page, s := browsertest.Open(t), startServe(t, u, anyPort)
	b := startBox(t, u, "--name", hostile)
	b.fails(proxied + refused.Name)

	t.Log("signing in")
	page.Do(chromedp.Navigate(s.url + "/#code=stale"))
	page.AwaitText("#sign-in-error", "has expired")
	page.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(u.Run("approvals", "link").WantStatus(0).Stdout)))
	page.AwaitElement(live)
	page.Await("location.hash === '' && document.cookie === '' && !JSON.stringify(localStorage).includes('" + s.token + "')")

	t.Log("another port of the host learns nothing")
	neighbour := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie")+r.Header.Get("Authorization") != "" {
			t.Errorf("another port was sent %v", r.Header)
		}
	}))
	defer neighbour.Close()
	page.Do(chromedp.Navigate(neighbour.URL))
	page.Await("localStorage.length === 0")
	page.Do(chromedp.Navigate(s.url))
	page.AwaitElement(live)

	t.Log("a click lets a waiting curl go on")
	wait := b.begin(proxied + "https://" + host.Name)
	page.AwaitText(".question .chip", host.Name)
	page.AwaitText(".question .countdown", "Denied in ")
	page.AwaitText(".question dl", "https://"+host.Name+", from sh")
	page.AwaitText("#decisions", proxied+refused.Name+", from sh")
	host.WantUntouched()
	page.Click(".question [data-decision=save]")
	b.finishes(wait)
	contains(t, u.ReadFile(u.SettingsFile), `"`+host.Name+`"`)
	page.Await("!document.querySelector('.question')")

	t.Log("hostile text, and the keyboard")
	dangerous := u.Start("run", "-c", "rm -rf build # \u202e"+hostile)
	page.AwaitText(".dangerous pre", `# \u{202e}`+hostile)
	page.AwaitText(".dangerous .dangers", "removes files recursively")
	page.Want("!document.body.innerText.includes('recursive_rm')")
	page.AwaitText("#sandboxes", hostile)
	page.Await("!document.querySelector('main img') && document.title === '(1) egressbox' && document.querySelectorAll('.answers button').length === 2")
	page.PointAt(".dangerous .danger")
	page.Do(chromedp.KeyEvent("ojsd")) // o comes before the question is picked, and s is not for a command
	dangerous.Wait().WantStatus(126).WantStderr("declined")

	t.Log("commands, under the names of runs that have ended")
	u.Run("run", "--ask", "never", "--name", "brief", "-c", "git reset --hard").WantStatus(126)
	page.Await(rowOf("#decisions", "$ rm -rf build") + ".innerText.match(/blocked.*declined.*bash -c/s)")
	page.Await(rowOf("#decisions", "$ git reset") + ".innerText.match(/blocked.*refused.*brief/s)")

	t.Log("an answer that comes too late")
	for _, command := range []string{proxied + "https://", proxied + "http://", captured + "https://"} {
		wait = b.begin("(" + command + late.Name + " & echo $! > pid; wait)")
		page.AwaitText(".question:not(.ended)", late.Name)
		blocksBefore := strings.Count(u.Run("log", "--blocked").Stdout, late.Name)
		u.Run("exec", hostile, "-c", "kill $(cat pid)").WantStatus(0)
		wait()
		testkit.Eventually(t, "the client to be gone", func() bool { return strings.Count(u.Run("log", "--blocked").Stdout, late.Name) > blocksBefore })
		page.Click(".question:not(.ended) [data-decision=once]")
		page.AwaitText(".question:last-child .outcome", "Nothing was allowed")
	}
	late.WantUntouched()
	wait = b.begin(proxied + late.Name)
	page.Click(".question:not(.ended) [data-decision=once]")
	b.finishes(wait)
	page.AwaitText(".question:last-child .outcome", "Allowed once")

	t.Log("the rules")
	page.Click("#rules button")
	page.AwaitElement("#rules .gone")
	page.AwaitText("#decisions", refused.Address(80))
	page.Click(allowButton(refused.Name))
	page.AwaitElement("#blocked .tag.allowed")
	b.succeeds(proxied + refused.Name)
	page.Do(chromedp.SendKeys(chromedp.CSS("#rule"), "*.com"))
	page.Click("#add-rule [value=allow]")
	page.AwaitText("#rule-error", "com")
	page.Click("#add-rule .danger")
	page.AwaitText("#rules", "*.com")
	u.Run("explain", "example.com").WantStatus(1).WantStdout("*.com")

	t.Log("an action, across a restart")
	pusher := runlink.Join(u.Path(stateDir), approvals.Sandbox{ID: "pusher"})
	defer pusher.Close()
	answers := make(chan approvals.Answer, 1)
	go func() {
		_ = pusher.Present(t.Context(), approvals.Question{
			ID: "push", Kind: approvals.KindAction, Action: "push", Repository: "example/shop", Refs: []string{"refs/heads/main"},
			Detail: hostile + strings.Repeat("a", 200), ExpiresAt: time.Now().Add(time.Hour),
		}, func(answer approvals.Answer) error { answers <- answer; return nil })
	}()
	must(t, s.Signal(syscall.SIGTERM))
	s.Wait().WantStatus(0)
	page.AwaitElement("#offline")
	s = startServe(t, u, s.address())
	page.AwaitText(live+" .question", "example/shop")
	page.AwaitText(".question", "refs/heads/main")
	page.AwaitText(".question", hostile)

	t.Log("a narrow window")
	page.Do(chromedp.EmulateViewport(360, 700))
	page.Await("document.documentElement.scrollWidth <= 360")
	page.Click(".question [data-decision=once]")
	page.Await("!document.querySelector('.question')")
	if got := <-answers; got != approvals.Once {
		t.Errorf("the action got %s", got)
	}

	t.Log("signing out, and in with the token")
	page.Click("#sign-out")
	page.AwaitElement("#token")
	page.Do(chromedp.SendKeys(chromedp.CSS("#token"), s.token+"\r"))
	page.AwaitElement(live)
}

// rowOf returns JavaScript for the first row of the list that has the text.
func rowOf(list, text string) string {
	return fmt.Sprintf("[...document.querySelector(%q).children].find((row) => row.innerText.includes(%q))", list, text)
}

func allowButton(host string) string { return "#blocked [aria-label='Allow " + host + "']" }

func TestPageEditsOneRuleAndFollowsThoseInForce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.WriteFile(u.SettingsFile, `{
		"network": {
			"allowedDomains": ["evil.cdn.test",
				"*.cdn.test"],
			"deniedDomains": ["evil.cdn.test", "lifted.test"]},
		"profiles": {"ci": {"network": {"allowedDomains": ["profile.test"], "deniedDomains": ["ci.cdn.test"]}}},
		"projects": {"/elsewhere": {"network": {"allowedDomains": ["elsewhere.test"]}}}}`)
	page, s := browsertest.Open(t), startServe(t, u, anyPort)
	b := startBox(t, u, "--ask", "never", "--deny", "flag.test")
	b.fails(proxied + "profile.test elsewhere.test lifted.test a.later.test here.test flag.test")
	u.Run("run", "--profile", "ci", "--", "curl", "-fsS", "ci.cdn.test").WantStatus(22)
	page.Do(chromedp.Navigate(s.link))
	wantRules := func(want string) {
		t.Helper()
		var got []string
		for _, rule := range decode[struct {
			Rules []struct{ Decision, Rule string }
		}](t, s.call(200, "GET", "/v1/rules", "")).Rules {
			if strings.HasSuffix(rule.Rule, "l.cdn.test") || strings.HasPrefix(rule.Rule, "*") || rule.Rule == "cdn.test" {
				got = append(got, rule.Decision+" "+rule.Rule)
			}
		}
		if slices.Sort(got); strings.Join(got, ", ") != want {
			t.Fatalf("the rules are %q, want %s", got, want)
		}
	}

	t.Log("Enter saves nothing, and a double click forgets one rule")
	page.AwaitText("#rules", "in the profile ci")
	page.Do(chromedp.SendKeys(chromedp.CSS("#rule"), "cdn.test\r"))
	page.AwaitText("#toast", "press Allow or Deny")
	at := page.PointAt("[aria-label='Forget allow evil.cdn.test']")
	page.ClickAt(at, 2)
	page.AwaitElement("#rules .undo")
	page.Want("!" + at.Under() + ".closest('button')")
	page.ClickAt(at, 1)
	page.PointAt("#rules .undo")
	wantRules("allow *.cdn.test, deny evil.cdn.test")
	page.Click("#rules .undo")
	page.AwaitText("#toast", "Restored")
	page.Click("[aria-label='Forget deny evil.cdn.test']")
	page.AwaitText("#toast", "Forgot: deny")
	wantRules("allow *.cdn.test, allow evil.cdn.test")
	page.Click("#rules .undo")
	page.AwaitText("#toast", "Restored: deny")
	wantRules("allow *.cdn.test, allow evil.cdn.test, deny evil.cdn.test")
	s.call(409, "POST", "/v1/rules", `{"rule": "lifted.test", "decision": "allow"}`)

	t.Log("labels")
	awaitLabel := func(host, label string, canAllow bool) {
		t.Helper()
		page.Await(fmt.Sprintf("((row) => row.querySelector('.why').textContent === %q && !!row.querySelector('button') === %v && !!row.querySelector('.allowed') === %v)(%s)",
			label, canAllow, strings.Contains(label, "allowlist"), rowOf("#blocked", host)))
	}
	awaitLabel("profile.test", "not listed", true)
	awaitLabel("elsewhere.test", "not listed", true)
	awaitLabel("ci.cdn.test", "on the denylist: ci.cdn.test", false)
	awaitLabel("flag.test", "on the denylist: flag.test", false)
	awaitLabel("lifted.test", "on the denylist: lifted.test", false)
	page.Click(allowButton("a.later.test"))
	awaitLabel("a.later.test", "on the allowlist: a.later.test", false)
	u.Run("deny", "*.later.test").WantStatus(0)
	u.Run("forget", "lifted.test").WantStatus(0)
	u.Run("allow", "--project", "here.test").WantStatus(0)
	b.end()
	awaitLabel("a.later.test", "on the denylist: *.later.test", false)
	awaitLabel("lifted.test", "not listed", true)
	awaitLabel("here.test", "on the allowlist: here.test", false)
	awaitLabel("flag.test", "not listed", true)
}
