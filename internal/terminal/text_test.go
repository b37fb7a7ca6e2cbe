//go:build unix

package terminal

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/printable"
)

func TestOnlyALoneKeyCounts(t *testing.T) {
	type burst struct {
		atMillis int
		input    string
	}
	for name, test := range map[string]struct {
		bursts []burst
		want   byte
	}{
		"alone":               {[]burst{{600, "y"}}, 'y'},
		"too early":           {[]burst{{400, "y"}}, 0},
		"typing goes on":      {[]burst{{400, "a"}, {800, "y"}}, 0},
		"start of a word":     {[]burst{{600, "s"}, {750, "o"}}, 0},
		"unmarked paste":      {[]burst{{600, "yy"}}, 0},
		"slow paste":          {[]burst{{600, "\x1b[200~"}, {1600, "y"}}, 0},
		"after a paste":       {[]burst{{600, "\x1b[200~a\x1b[201~"}, {1600, "y"}}, 'y'},
		"split mode report":   {[]burst{{600, "\x1b[?1;2$"}, {1600, "y"}}, 0},
		"split title report":  {[]burst{{600, "\x1b]l"}, {1600, "y"}, {2600, "\x1b\\"}}, 0},
		"mouse":               {[]burst{{600, "\x1b[Myyy"}}, 0},
		"Alt-y":               {[]burst{{600, "\x1by"}}, 0},
		"keypad":              {[]burst{{600, "\x1bOy"}}, 0},
		"after Esc":           {[]burst{{600, "\x1b"}, {1600, "y"}}, 'y'},
		"after Alt-]":         {[]burst{{600, "\x1b]"}, {4000, "y"}}, 'y'},
		"among focus reports": {[]burst{{590, "\x1b[I"}, {600, "y\x1b[O"}}, 'y'},
	} {
		at := func(millis int) time.Time { return time.UnixMilli(int64(millis)) }
		keys := keyFilter{lastText: at(0)}
		var got byte
		for _, burst := range test.bursts {
			got |= keys.pressed(at(burst.atMillis))
			keys.feed([]byte(burst.input), at(burst.atMillis))
		}
		if got |= keys.pressed(at(9000)); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestTypeAheadThatIsReadLateDoesNotCount(t *testing.T) {
	shown := time.Now()
	keys := keyFilter{lastText: shown}
	keys.feed([]byte("y"), shown.Add(time.Second))
	if key := keys.pressed(shown.Add(time.Minute)); key != 0 {
		t.Errorf("got %q", key)
	}
}

func TestTheCommandGetsRepliesButNoKeys(t *testing.T) {
	const replies = "\x1b[3;1R\x1b[?1u\x1b]11;rgb:0/0/0\x1b\\"
	var keys keyFilter
	if keys.feed([]byte("y\x1b[A\x1b[121u\x1b[27;2;89~\x1by"+replies), time.Now()); string(keys.replies) != replies {
		t.Errorf("got %q", keys.replies)
	}
}

func TestUndoAndRedo(t *testing.T) {
	for output, want := range map[string][2]string{
		"plain \x1b[1mtext\x1b[0m":     {"", ""},
		"\x1b[?1049h\x1b[?47l":         {"", ""},
		"\x1b[?25l\x1bc":               {"", ""},
		"\x1b[>1u\x1b[<u\x1b[>4;0m":    {"", ""},
		"\x1b[?1000;1049h":             {"\x1b[?1049l\x1b[?1000l", "\x1b[?1049h\x1b[?1000h"},
		"\u009b?25l":                   {"\x1b[?25h", "\x1b[?25l"},
		"\x1b[>1u\x1b[>4;2m":           {"\x1b[<1u\x1b[>4m", "\x1b[>1u\x1b[>4;2m"},
		"\x1b[=5;1u":                   {"\x1b[=0u", "\x1b[=5;1u"},
		"\x1b[2;5r":                    {resetScrollRegion, "\x1b7\x1b[2;5r\x1b8"},
		"\x1b[38;5":                    {endSequence, "\x1b[38;5"},
		"\x1bPq\aonly ST ends a sixel": {endSequence, "\x1bPq\aonly ST ends a sixel"},
	} {
		var screen screenState
		for _, b := range []byte(output) {
			screen.observe([]byte{b})
		}
		if got := [2]string{screen.undo(), screen.redo()}; got != want {
			t.Errorf("%q: got %q, want %q", output, got, want)
		}
	}
}

func TestPaletteChangesAreToldFromQueries(t *testing.T) {
	for output, want := range map[string]bool{
		"\x1b]11;?\a": false, "\x1b]4;1;?\x1b\\": false, "\x1b]0;title\a": false,
		"\x1b]10;#000\a": true, "\x1b]4;1;?;2;red\x1b\\": true,
		"\x1b]" + strings.Repeat("0", 300) + "10;#000\a": true,
	} {
		var screen screenState
		if screen.observe([]byte(output)); screen.recoloured != want {
			t.Errorf("%q: recoloured = %v", output, screen.recoloured)
		}
	}
}

func TestHeldNoticesAreBounded(t *testing.T) {
	r := &relay{paused: true}
	for range maxPendingNotices + 5 {
		r.showNotice("blocked")
	}
	if len(r.pendingNotices) != maxPendingNotices || r.droppedNotices != 5 {
		t.Errorf("held %d, dropped %d", len(r.pendingNotices), r.droppedNotices)
	}
}

func TestALongCommandIsShownWhole(t *testing.T) {
	question := approvals.Question{Kind: approvals.KindCommand, Command: strings.Repeat("§", 5000) + "\nlast", Dangers: []string{"raw_write"}, Detail: "it overwrites a disk"}
	text := newDialog(question, 80, 24, false).String()
	_, tail, _ := strings.Cut(text, "last")
	if strings.Count(text, "§") != 5000 || !strings.Contains(tail, "DANGER   it overwrites a disk") || strings.Contains(text, "raw_write") || !strings.Contains(tail, "scroll up") {
		t.Error(text)
	}
}

func FuzzCard(f *testing.F) {
	f.Add("rm -rf \x1b[2J\r\n┃ y allow\u202e\xff" + strings.Repeat("界", 90))
	f.Fuzz(func(t *testing.T, text string) {
		question := approvals.Question{
			Kind: approvals.KindAction, Command: text, Action: text, Repository: text, Detail: text,
			Refs: []string{text}, Dangers: []string{text}, Sandbox: approvals.Sandbox{Name: text, Command: []string{text}},
		}
		for _, row := range newDialog(question, 60, 24, false).rows {
			if printable.Line(row) != row || !strings.HasPrefix(row, "┃ ") || utf8.RuneCountInString(row) >= 60 {
				t.Fatalf("row %q", row)
			}
		}
	})
}

func FuzzSequences(f *testing.F) {
	f.Add([]byte("\x1b[?1049h\x1b[2;5r\x1b[>1u\x1b]4;1;red\a\x1b[200~y\x1b[\x18\x1b(\x1bP"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var screen screenState
		screen.observe(stream)
		screen.observe([]byte(screen.undo()))
		if screen.isAlternate() || screen.isMidSequence() {
			t.Fatalf("undo left %+v", screen)
		}
		keys := keyFilter{lastText: time.Unix(0, 0)}
		keys.feed(stream, time.Unix(0, 1))
		if key := keys.pressed(time.Unix(9, 0)); key != 0 {
			t.Fatalf("type-ahead counted as %q", key)
		}
	})
}
