//go:build linux

package approvals_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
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
	host.WantUntouched()
	page.Click(".question:not(.held) [data-decision=save]")
	b.finishes(wait)
	contains(t, u.ReadFile(u.SettingsFile), `"`+host.Name+`"`)
	page.Await("!document.querySelector('.question')")

	t.Log("hostile text, and the keyboard")
	dangerous := u.Start("run", "-c", "rm -rf build # \u202e"+hostile)
	page.AwaitText(".dangerous pre", `# \u{202e}`+hostile)
	page.AwaitText(".dangerous .dangers", "recursive")
	page.AwaitText("#sandboxes", hostile)
	page.Await("!document.querySelector('main img') && document.title === '(1) egressbox' && document.querySelectorAll('.answers button').length === 2")
	page.AwaitElement(".question:not(.held)")
	page.AwaitElement("#blocked button")
	// The buttons below move when the card goes, and must take no click just then.
	page.Await(`new MutationObserver(() => { window.heldBelow = getComputedStyle(document.querySelector('#blocked button')).pointerEvents === 'none' })
		.observe(document.querySelector('#questions'), {childList: true}) ?? true`)
	page.Do(chromedp.KeyEvent("ojsd")) // o comes before the question is picked, and s is not for a command
	dangerous.Wait().WantStatus(126).WantStderr("declined")

	t.Log("the rules")
	page.Await("!document.querySelector('.question, .held') && heldBelow")
	page.Click("#rules button")
	page.AwaitText("#no-rules", "No rules")
	page.AwaitText("#decisions", refused.Address(80))
	page.Click("#blocked button")
	page.AwaitElement("#blocked .tag.allowed")
	b.succeeds(proxied + refused.Name)
	page.Do(chromedp.SendKeys(chromedp.CSS("#rule"), "*.com\r"))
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
	page.Click(".question:not(.held) [data-decision=once]")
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
