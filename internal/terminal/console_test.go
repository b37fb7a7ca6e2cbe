//go:build unix

package terminal

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/egressbox/egressbox/approvals"
)

func TestWithoutATerminalNothingIsTouched(t *testing.T) {
	reader, writer, err := os.Pipe()
	must(0, err)
	defer reader.Close()
	console := must(Open(reader, writer, writer))
	console.Start()
	console.Suspend()
	if in, out, errs := console.Files(); in != reader || out != writer || errs != writer || console.Pty() != nil {
		t.Error("the streams were replaced")
	}
	if console.Connected() || console.Signal(os.Interrupt) || console.Present(context.Background(), approvals.Question{}, nil) != nil {
		t.Error("it acts as if it had a terminal")
	}
	console.Notice("a\x1b[2J\nb")
	console.Close()
	writer.Close()
	if got := string(must(io.ReadAll(reader))); got != `a\x1b[2J\nb`+"\n" {
		t.Errorf("notice = %q", got)
	}
}

// The scenarios mostly wait, so they all run at once, whatever -parallel says.
func TestOnARealTerminal(t *testing.T) {
	done := make(chan struct{})
	for name, scenario := range scenarios {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run(name, func(t *testing.T) { scenario(newShell(t)) })
		}()
	}
	for range scenarios {
		<-done
	}
}

var scenarios = map[string]func(*shell){
	"own pty with the same size and modes": func(s *shell) {
		s.run(`stty erase ^H; T=$(tty) M=$(stty -g) box '[[ $(tty) != $T && $(stty -g) == $M ]] && stty size; exit 3'`)
		s.expectExactly("30 100\r\n")
		s.finish("3")
	},
	"all output arrives": func(s *shell) {
		s.run(`box 'seq 20000'`)
		if got := strings.Count(s.expect("\n20000\r"), "\n"); got != 19998 {
			s.t.Errorf("%d lines", got)
		}
		s.finish("0")
	},
	"pipes stay byte-exact": func(s *shell) {
		s.run(`printf 'a\r\n\003\n' | box cat >out`)
		s.finish("0")
		if got := must(os.ReadFile(filepath.Join(s.dir, "out"))); string(got) != "a\r\n\x03\n" {
			s.t.Errorf("got %q", got)
		}
	},
	"type-ahead is left for the shell": func(s *shell) {
		s.send("PATIENT=1 box 'echo one'\recho t$((1+1))\r")
		s.expect("\r\none\r\n")
		s.expect("t2\r\n")
	},
	"lines are echoed once": func(s *shell) {
		s.run(`box 'echo go >&2; cat' >out`)
		s.expect("go\r\n")
		s.send("one\rtwo\r\x04")
		s.expectExactly("one\r\ntwo\r\n" + shellPrompt)
		s.run("cat out")
		s.expectExactly("one\r\ntwo\r\n")
	},
	"a reader that polls gets its line": func(s *shell) {
		s.run(`box 'echo go; until read -t 0; do sleep 0.05; done; read a; echo "<$a>"'`)
		s.expect("go\r\n")
		s.send("one\r")
		s.expectExactly("one\r\n<one>\r\n")
	},
	"a password is not echoed, in a pipeline too": func(s *shell) {
		s.run(`true | box 'stty -echo </dev/tty; echo go; read a </dev/tty; echo "<${#a}>"'`)
		s.expect("go\r\n")
		s.send("secret\r")
		s.expectExactly("<6>\r\n")
		s.finish("0")
	},
	"a pager keeps the keyboard, and nothing is asked": func(s *shell) {
		s.run(`box 'read <cue; ASK; read a' | { stty -icanon -echo </dev/tty; echo paging; read -n 2 a </dev/tty; echo "<$a>"; }`)
		s.expect("paging")
		s.cue()
		s.expect("verdict=not_listed/")
		s.send("q\r")
		s.expect("<q>")
	},
	"Ctrl-C": func(s *shell) {
		for _, setUp := range []string{"true", "stty -echo"} {
			s.run(`box '` + setUp + `; echo go; exec sleep 600'`)
			s.expect("go\r\n")
			s.send("\x03")
			s.finish("130")
		}
	},
	"Ctrl-Z and fg": func(s *shell) {
		for _, setUp := range []string{"true", "stty -echo"} {
			s.run(`box '` + setUp + `; echo go; read <cue; stty size'`)
			s.expect("go\r\n")
			s.send("\x1a")
			s.expect("Stopped")
			s.expect(shellPrompt)
			s.run("stty rows 41; fg")
			s.cue()
			s.expect("41 100\r\n")
			s.finish("0")
			s.run("stty rows 30")
			s.expect(shellPrompt)
		}
	},
	"resize": func(s *shell) {
		s.run(`box 'trap "stty size; exit" WINCH; echo go; while sleep 0.05; do :; done'`)
		s.expect("go\r\n")
		must(0, pty.Setsize(s.master, &pty.Winsize{Rows: 11, Cols: 77}))
		s.expect("11 77\r\n")
	},
	"the background neither stops nor asks": func(s *shell) {
		s.run(`box 'stty raw; ASK; read <cue' & wait $!`)
		s.expect("verdict=not_listed/")
		s.cue()
		s.finish("0")
	},
	"hang-up reaches the command": func(s *shell) {
		s.run(`box 'trap "echo >cue; exit" HUP; echo go; while sleep 0.05; do :; done'`)
		s.expect("go\r\n")
		s.master.Close()
		if got := make([]byte, 1); must(s.cues.Read(got)) != 1 || got[0] != '\n' {
			s.t.Errorf("got %q", got)
		}
	},
	"a notice waits for the main screen, which comes back at exit": func(s *shell) {
		s.run(`box 'printf "\033[?1049h\033[?25lin"; NOTE; printf out'`)
		s.expect("inout\x1b[?1049l\x1b[?25h" + `note\x1b[2J` + "\r\n")
		s.finish("0")
	},
	"one key answers, and the command does not see it": func(s *shell) {
		s.run(`box 'printf half; ASK; read a; echo "<$a>"'`)
		s.expect("Rule     example.com\r\n")
		s.expect("Press a key")
		s.send("r")
		s.expect("allowed for this run")
		s.expect("verdict=approved/example.com\r\n")
		s.send("line\r")
		s.expect("<line>")
		s.finish("0")
	},
	"output pauses, and only a deliberate key counts": func(s *shell) {
		s.run(`box 'printf "\033[8m\033]11;#fff\007\033]0;open"; read <cue; ASK; read <cue; echo y; read <cue'`)
		s.expect("0;open")
		s.send("y")
		s.expect("y") // its echo
		s.cue()
		if before := s.expect("Allow this connection?"); !strings.Contains(before, plainText+defaultColours) {
			s.t.Errorf("the terminal was not reset: %q", before)
		}
		s.cue()
		s.expect("Press a key")
		s.send("\x1b[?1;2$y\x1b[200~y\x1b[201~yes")
		s.expect("One moment")
		before := s.expect("Press a key")
		s.send("n")
		if before += s.expect("✗ denied"); strings.Contains(before, "y\r\n") {
			s.t.Errorf("output during the question: %q", before)
		}
		s.expect("\x1b]0;openy\r\n")
		s.cue()
		s.expect("verdict=declined/example.com")
	},
	"the bell rings once for questions in a row": func(s *shell) {
		s.run(`GATE=1 box 'ASK; read <cue'`)
		for _, step := range []struct {
			bells        int
			key, outcome string
		}{{1, "y", "✓ allowed"}, {0, "x", "✗ denied for this run, but not saved"}} {
			shown := s.expect("Press a key")
			s.send(step.key)
			if shown += s.expect(step.outcome); strings.Count(shown, "\a") != step.bells {
				s.t.Errorf("want %d bells in %q", step.bells, shown)
			}
		}
		s.expect("verdict=declined/example.com")
		s.cue()
		s.finish("0")
	},
	"a question expires": func(s *shell) {
		s.run(`TIMEOUT=3s box 'ASK; read <cue'`)
		s.expect("no answer in time")
		s.expect("verdict=timeout/")
		s.cue()
		s.finish("0")
	},
	"a question is withdrawn at exit": func(s *shell) {
		s.run(`box 'ASK; read <cue'`)
		s.expect("Allow this connection?")
		s.cue()
		s.expect("no longer needed")
		s.finish("0")
	},
	"a full-screen program redraws": func(s *shell) {
		s.run(`box 'trap "echo redrawn; exit" WINCH; printf "\033[?1049h"; ASK; while sleep 0.05; do :; done'`)
		s.expect("\x1b[?1049l")
		s.expect("Press a key")
		s.send("y")
		s.expect("\x1b[?1049hredrawn")
		s.finish("0")
	},
	"a program that draws in line gets its screen back": func(s *shell) {
		s.run(`box 'stty raw -echo; ASK; read -n 1 a; printf "<$a>"'`)
		s.expect(enterAltScreen)
		s.expect("Press a key")
		s.send("y")
		s.expect(leaveAltScreen)
		s.expect("verdict=approved/\r\n")
		s.send("k")
		s.expect("<k>")
		s.finish("0")
	},
	"Ctrl-Z stops a whole pipeline": func(s *shell) {
		for _, setUp := range []string{"true", "stty -echo"} {
			s.run(`box '` + setUp + `; echo go; read <cue' | cat`)
			s.expect("go\r\n")
			if setUp != "true" {
				for isCooked(must(getTermios(descriptor(s.master)))) {
					waitReady(tick, noFD)
				}
			}
			s.send("\x1a")
			s.expect("Stopped")
			s.expect(shellPrompt)
			s.run("fg")
			s.cue()
			s.finish("0")
		}
	},
	"the gate asks before the command starts": func(s *shell) {
		for key, status := range map[string]string{"y": "7", "n": "126"} {
			s.run(`GATE=1 box 'exit 7'`)
			s.expect("Command  exit 7\r\n")
			s.expect("DANGER   it removes files recursively")
			s.expect("Press a key")
			s.send(key)
			s.finish(status)
		}
	},
}

func TestBlockedReaderIsSeen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tell")
	}
	master, slave, err := pty.Open()
	must(0, err)
	defer master.Close()
	defer slave.Close()
	slave.Fd() // makes it blocking
	slavePoll := must(openForPolling(slave.Name()))
	defer os.NewFile(uintptr(slavePoll), "").Close()
	if hasBlockedReader(slavePoll) {
		t.Fatal("a reader was seen before there was one")
	}
	go func() { _, _ = slave.Read(make([]byte, 1)) }()
	for tries := 0; !hasBlockedReader(slavePoll); tries++ {
		if waitReady(tick, noFD); tries > 200 {
			t.Fatal("the reader was not seen")
		}
	}
}
