//go:build unix

package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/approvals"
)

const (
	bracketPastes, unbracketPastes = "\x1b[?2004h", "\x1b[?2004l"
	enterAltScreen, leaveAltScreen = "\x1b[?1049h\x1b[H", "\x1b[?1049l"
	eraseBelow                     = "\r\x1b[J"
	// redrawPause gives the command time to see a wrong size before the right one.
	redrawPause = 100 * time.Millisecond
	// interruptGrace lets the command die of a Ctrl-C before it sees the denial, and carries on.
	interruptGrace = time.Second
	// bellPause is how long no question must have waited for the next to ring the bell.
	bellPause = 5 * time.Second
)

func (r *relay) Connected() bool { return !r.isClosing() && r.device.available() }

func (r *relay) Present(ctx context.Context, question approvals.Question, settle approvals.Settle) error {
	if !r.lockDevice(ctx) {
		return nil
	}
	defer func() { <-r.deviceLock }()
	r.pause()
	defer r.resume()
	wasRaw := r.device.raw.Load()
	if err := r.device.makeRaw(true); err != nil {
		return fmt.Errorf("cannot ask on the terminal: %w", err)
	}

	size := r.device.size()
	dialog := newDialog(question, int(size.Col), int(size.Row), os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
	// A program that draws in line with the shell's output, as agents do, counts on
	// finding the screen as it left it. A dialog that must scroll needs the main screen.
	drawsInLine := r.commandReadsKeys() && !r.screen.isAlternate()
	usesAltScreen := drawsInLine && len(dialog.rows) < int(size.Row)
	opening := r.screen.undo() + plainText
	if r.screen.recoloured {
		opening += defaultColours
	}
	if usesAltScreen {
		opening += enterAltScreen
	} else {
		opening += r.screen.freshLine()
	}
	r.device.print(opening + bracketPastes + eraseBelow + dialog.String())

	keys := &keyFilter{lastText: time.Now()}
	textStyle, outcome := r.ask(ctx, question, settle, dialog, keys)
	if keys.interrupted {
		r.interrupt(ctx, wasRaw)
		_ = settle(approvals.Deny) // it fails if the run has ended, which allows nothing either
	}

	closing := dialog.status(textStyle, outcome) + "\r\n" + unbracketPastes
	if usesAltScreen {
		closing += leaveAltScreen
	}
	r.device.print(closing + r.screen.redo())
	if r.screen.isAlternate() || drawsInLine {
		r.forceRedraw()
	}
	if wasRaw {
		r.forwardReplies(keys.replies)
	}
	return nil
}

// lockDevice waits until no other question shows and the keyboard can be had.
func (r *relay) lockDevice(ctx context.Context) bool {
	for {
		select {
		case r.deviceLock <- struct{}{}:
		case <-ctx.Done():
			return false
		case <-r.closing.Done():
			return false
		}
		if ctx.Err() == nil && r.Connected() {
			return true
		}
		<-r.deviceLock
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(tick)
	}
}

// ask waits for a key, and returns the words that end the dialog.
func (r *relay) ask(ctx context.Context, question approvals.Question, settle approvals.Settle, dialog *dialog, keys *keyFilter) (style, string) {
	choices := choicesFor(question)
	buffer := make([]byte, chunkBytes)
	var shown string
	var isWaiting bool
	for ctx.Err() == nil && r.Connected() {
		// A key that waits to be seen alone leaves the prompt as it is.
		ready := keys.ready || keys.candidate != 0
		if ready {
			r.noteWaiting(!isWaiting)
			isWaiting = true
		}
		if prompt := dialog.prompt(ready, time.Until(question.ExpiresAt)); prompt != shown {
			r.device.print(prompt)
			shown = prompt
		}
		waitReady(tick, noFD, r.device.keyboard)
		readAt := time.Now()
		if typed, ok := r.device.read(buffer); ok {
			keys.feed(typed, time.Now())
		}
		if keys.interrupted {
			return red, "✗ interrupted"
		}
		key := unicode.ToLower(rune(keys.pressed(readAt)))
		for _, choice := range choices {
			if key == rune(choice.key) {
				return describe(choice, settle(choice.answer))
			}
		}
	}
	if time.Now().Before(question.ExpiresAt) {
		return faint, "– answered elsewhere, or no longer needed"
	}
	return red, "✗ denied: no answer in time"
}

// noteWaiting rings for a question that has just begun to wait, unless it follows close on another.
// One that a program answers at once never waits.
func (r *relay) noteWaiting(isNew bool) {
	if isNew && time.Since(r.lastAsked) > bellPause {
		r.device.print("\a")
	}
	r.lastAsked = time.Now()
}

func describe(chosen choice, err error) (style, string) {
	switch {
	case errors.Is(err, approvals.ErrNotSaved) && chosen.answer == approvals.SaveDeny:
		return yellow, "✗ denied for this run, but not saved"
	case errors.Is(err, approvals.ErrNotSaved):
		return yellow, "✓ allowed for this run, but not saved"
	case err != nil:
		return faint, "– already settled"
	case chosen.answer == approvals.Deny, chosen.answer == approvals.SaveDeny:
		return red, "✗ " + chosen.outcome
	default:
		return green, "✓ " + chosen.outcome
	}
}

func (r *relay) commandReadsKeys() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	modes, err := getTermios(r.master)
	return err == nil && !r.started.IsZero() && modes.Lflag&unix.ICANON == 0
}

// forceRedraw changes the size and changes it back, since many programs ignore a
// SIGWINCH that changes nothing.
func (r *relay) forceRedraw() {
	size := r.device.size()
	size.Col = max(size.Col, 2) - 1
	r.mu.Lock()
	_ = unix.IoctlSetWinsize(r.master, unix.TIOCSWINSZ, size)
	r.mu.Unlock()
	time.Sleep(redrawPause)
	r.mu.Lock()
	r.followSize()
	r.mu.Unlock()
}

// interrupt does what Ctrl-C would have done with no question showing.
func (r *relay) interrupt(ctx context.Context, hadKeyboard bool) {
	switch {
	case hadKeyboard:
		r.mu.Lock()
		_, _ = unix.Write(r.master, []byte{ctrlC})
		r.mu.Unlock()
	case r.device.controlling:
		_ = unix.Kill(0, unix.SIGINT)
	default:
		_ = unix.Kill(os.Getpid(), unix.SIGINT)
	}
	select {
	case <-ctx.Done():
	case <-r.closing.Done():
	case <-time.After(interruptGrace):
	}
}

// forwardReplies gives the command the terminal's replies. It gets no text that was typed
// during the question, since that may be an answer that came early.
func (r *relay) forwardReplies(replies []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.input) < chunkBytes {
		r.input = append(r.input, replies...)
	}
}
