//go:build linux

package approvals_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/internal/testkit/browsertest"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestThePageGivesReasonsAndWithdrawsAnswers(t *testing.T) {
	t.Parallel()
	const (
		open   = ".question:not(.ended) "
		reason = "just <b>no</b>"
	)
	u, denied, left := newUser(t), testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
	host := testnet.NewHost(t).TCP(7000, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n", "the tunnel is open\n")
		testnet.Echo(conn)
	})
	page, s := browsertest.Open(t), startServe(t, u, anyPort)
	page.Do(chromedp.EmulateViewport(1280, 1000), chromedp.Navigate(s.link))
	page.AwaitElement("body[data-state=live]")
	b := startBox(t, u, "--name", "work")

	t.Log("the letters of a reason answer nothing, even once its question has gone")
	other := u.Start("run", "--", "curl", "-sS", left.Name)
	page.AwaitText(open, left.Name)
	wait := b.begin("curl -sS " + denied.Name)
	page.AwaitText("#questions", denied.Name)
	page.Await("!document.querySelector('.held')")
	page.Do(chromedp.SendKeys(chromedp.CSS(open+".reason"), "ask "))
	must(t, other.Kill())
	page.AwaitElement(".question.ended")
	page.Await("Date.now() > document.querySelector('.ended').endedAt + 2600")
	page.Do(chromedp.KeyEvent("jo"), chromedp.SendKeys(chromedp.CSS(open+".reason"), reason))
	page.Click(open + "[data-decision=deny]")
	b.finishes(wait)
	contains(t, b.Stdout(), `said: "`+reason+`"`)
	denied.WantUntouched()
	page.AwaitText("#answers", "work · by page · "+reason)
	page.AwaitText("#decisions", "declined · by page · "+reason)

	wait = b.begin("curl -sNp " + host.Address(7000) + "; true")
	page.Click(open + "[data-decision=run]")
	b.WaitFor("the tunnel is open")
	page.AwaitText("#answers", host.Address(7000))
	page.Click(`#answers [aria-label^="Withdraw allow"]`)
	b.finishes(wait)
	page.AwaitText("#answers .gone", host.Address(7000))
	page.Want("document.querySelectorAll('#answers button').length === 1 && !document.querySelector('main b')")
	u.Run("approvals", "answers").WantStdout(denied.Name).WantAbsent(host.Name)
}
