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

// NewTab opens another tab of the same browser, which must have shown a page already.
func (b *Browser) NewTab() *Browser {
	ctx, closeTab := chromedp.NewContext(b.Context)
	b.t.Cleanup(closeTab)
	return &Browser{t: b.t, Context: ctx}
}

// In returns the same tab for a subtest.
func (b *Browser) In(t *testing.T) *Browser { return &Browser{t: t, Context: b.Context} }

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

// Want stops the test unless a JavaScript condition holds now.
func (b *Browser) Want(condition string) {
	b.t.Helper()
	if holds, err := chromedp.Run(b.Context, chromedp.Evaluate[bool]("Boolean("+condition+")")); err != nil || !holds {
		shown, _ := chromedp.Run(b.Context, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s is false (%v); the page shows:\n%s", condition, err, shown)
	}
}

// A Point is a place in the window.
type Point struct{ X, Y float64 }

// Under returns JavaScript for the element at p.
func (p Point) Under() string { return fmt.Sprintf("document.elementFromPoint(%v, %v)", p.X, p.Y) }

// PointAt brings the mouse to the middle of the element, once that would take a click.
func (b *Browser) PointAt(selector string) (at Point) {
	b.t.Helper()
	element := fmt.Sprintf("document.querySelector(%q)", selector)
	b.AwaitElement(selector)
	testkit.EventuallySucceeds(b.t, func() (err error) {
		at, err = chromedp.Run(b.Context, chromedp.Evaluate[Point](`((element) => {
			element.scrollIntoView({block: "nearest", behavior: "instant"});
			const box = element.getBoundingClientRect();
			return {X: Math.round(box.x + box.width / 2), Y: Math.round(box.y + box.height / 2)};
		})(`+element+`)`))
		if err != nil {
			return err
		}
		b.Do(chromedp.MouseEvent(chromedp.MouseMoved, at.X-12, at.Y), chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
		isReady := fmt.Sprintf("%[1]s.contains(%[2]s) && !%[1]s.closest('.held, .unaimed')", element, at.Under())
		if ready, err := chromedp.Run(b.Context, chromedp.Evaluate[bool](isReady)); err != nil || !ready {
			return fmt.Errorf("%s takes no click at %v (%w)", selector, at, err)
		}
		return nil
	})
	return at
}

// ClickAt presses the mouse's button without moving it. Two times make a double click.
func (b *Browser) ClickAt(at Point, times int) {
	b.t.Helper()
	for n := range times {
		b.Do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(n+1)))
	}
}

// Click points at the element and clicks it.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.ClickAt(b.PointAt(selector), 1)
}
