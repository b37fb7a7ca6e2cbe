//go:build linux

// Package browsertest drives the page in a headless Chromium.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// A Browser is one tab. Its methods stop the test when they fail.
type Browser struct {
	Context context.Context
	t       *testing.T
}

// Open starts a Chromium that can reach nothing but 127.0.0.1.
func Open(t *testing.T) *Browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testneed.Program(t, "chromium", "chromium")),
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WindowSize(1280, 900))
	ctx, stopClock := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stopBrowser(); stopClock() })
	return &Browser{t: t, Context: ctx}
}

// Do runs the steps in order.
func (b *Browser) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.Context, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// Await waits until a JavaScript condition holds. It asks from outside, as the
// page's policy forbids the script that chromedp.Poll would build in it.
func (b *Browser) Await(condition string) {
	b.t.Helper()
	testkit.EventuallySucceeds(b.t, func() error {
		if holds, err := chromedp.Run(b.Context, chromedp.Evaluate[bool]("Boolean("+condition+")")); err == nil && holds {
			return nil
		}
		shown, _ := chromedp.Run(b.Context, chromedp.Evaluate[string]("document.body.innerText"))
		return fmt.Errorf("%s is false; the page shows:\n%s", condition, shown)
	})
}

// AwaitElement waits until the element is visible.
func (b *Browser) AwaitElement(selector string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector))
}

// AwaitText waits until the element shows text.
func (b *Browser) AwaitText(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

// Click clicks the element once a pointer could reach it. It aims and clicks in
// one step inside the page, since live rows can move it between two.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.Await(fmt.Sprintf(`((element) => {
		element.scrollIntoView({block: "center", behavior: "instant"});
		const box = element.getBoundingClientRect();
		const isReachable = element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
		if (isReachable) element.click();
		return isReachable;
	})(document.querySelector(%q))`, selector))
}
