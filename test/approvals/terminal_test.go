//go:build linux

package approvals_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/internal/testkit/windowtest"
)

func TestTerminal(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for name, scenario := range scenarios {
		cases[name] = func(t *testing.T) { scenario(t, windowtest.Open(t, newUser(t))) }
	}
	for backend, account := range map[testnet.Backend]testnet.Account{testnet.Bwrap: testnet.Ordinary, testnet.Builtin: testnet.Root} {
		cases["a shell inside/"+string(backend)] = func(t *testing.T) {
			checkShellInside(t, windowtest.Open(t, testnet.NewUser(t, account).WithBackend(backend)), "run")
		}
	}
	together(t, cases)
}

func checkShellInside(t *testing.T, w *windowtest.Window, command string) {
	host := testnet.NewHost(t).Web()
	w.Enter(`stty -g >before; egressbox ` + command + ` -- env 'PS1=[inside $?]' bash --norc && stty -g | cmp before`)
	w.Await(`\[inside 0\]$`)
	w.Enter(`test -c "$(tty)" && sh -c 'echo running; exec sleep 600'`)
	w.Await(`\nrunning$`)
	w.Press("C-z")
	w.Await(`Stopped.*\[inside 148\]$`)
	w.Enter("fg; (exit 7)")
	w.Await(`exit 7\) *\nsh -c[^\n]*$`)
	// The job's name is shown a moment before the job has the terminal.
	testkit.Eventually(t, "Ctrl-C to end the job", func() bool {
		w.Press("C-c")
		return strings.Contains(w.Await(""), "[inside 130]")
	})
	w.Control("resize-window", "-x", "91", "-y", "33")
	w.Enter(`clear; until [ "$(stty size)" = '33 91' ]; do sleep 0.1; done; curl -sS ` + host.Name + `; read line; echo "<$line>"`)
	w.Answer(host.Address(80), "y")
	w.Await("allowed once.*hello from the far side")
	w.Enter("typed")
	w.Await(`<typed> *\n\[inside 0\]$`)
	w.Enter("exit")
	w.Finish(0)
}

var scenarios = map[string]func(*testing.T, *windowtest.Window){
	"vim": func(t *testing.T, w *windowtest.Window) {
		testneed.Program(t, "vim", "vim")
		asked, denied := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		w.User.WriteFile("notes", "first line\n")
		w.User.WriteFile("edit", "#!/bin/sh\nmkfifo /tmp/cue\n(read a </tmp/cue; "+proxied+denied.Name+"; curl -s -o got "+asked.Name+") 2>/dev/null &\nexec vim --clean notes\n")
		w.Enter("egressbox run --deny " + denied.Name + " -- ./edit")
		w.Await("^first line")
		w.Press("C-z")
		w.Await("Stopped")
		w.Finish(128 + int(syscall.SIGSTOP))
		w.Enter("fg")
		w.Await("^first line")
		w.Enter(":call writefile([''], '/tmp/cue')")
		w.Answer(asked.Address(80), "r")
		if screen := w.Await("^first line *\n~"); strings.Contains(screen, "egressbox") {
			t.Errorf("vim has not redrawn:\n%s", screen)
		}
		testkit.Eventually(t, "the download", func() bool { return w.User.Exists("got") && w.User.ReadFile("got") == testnet.Greeting })
		w.Press("A!", "Escape", ":wq", "Enter")
		contains(t, w.Finish(0), "allowed for this run", "blocked "+denied.Name)
		if got := w.User.ReadFile("notes"); got != "first line!\n" {
			t.Errorf("vim got other keys than its own: %q", got)
		}
	},
	"a full-screen program in the background stops": func(t *testing.T, w *windowtest.Window) {
		testneed.Program(t, "vim", "vim")
		w.User.WriteFile("notes", "first line\n")
		w.Enter("egressbox run -- vim --clean notes & wait $!")
		if screen := w.Finish(128 + int(syscall.SIGTTOU)); strings.Contains(screen, "first line") {
			t.Errorf("vim drew over the shell:\n%s", screen)
		}
		w.Enter("fg")
		w.Await("^first line")
		w.Enter(":q")
		w.Finish(0)
	},
	"less": func(t *testing.T, w *windowtest.Window) {
		testneed.Program(t, "less", "less")
		for _, line := range []string{"seq 500 | egressbox run -- less", "egressbox run -- seq 500 | less"} {
			w.Enter(line)
			w.Await(`^1 *\n2.*:$`)
			w.Press("G")
			w.Await(`500 *\n\(END\)$`)
			w.Press("q")
			w.Finish(0)
		}
	},
	"a pipeline asks, and the background does not": func(t *testing.T, w *windowtest.Window) {
		asked, unasked := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		w.Enter(`printf 'a\r\n\003' | egressbox run -- sh -c 'cat; curl -sS ` + asked.Name + `' | cat >out`)
		w.Answer(asked.Address(80), "y")
		w.Finish(0)
		if got := w.User.ReadFile("out"); got != "a\r\n\x03"+testnet.Greeting {
			t.Errorf("the pipe carried %q", got)
		}
		w.Enter("egressbox run -- " + proxied + unasked.Name + " & wait $!")
		contains(t, w.Finish(22), "blocked "+unasked.Address(80)+" (not_listed)")
		unasked.WantUntouched()
	},
	"a dangerous command": func(t *testing.T, w *windowtest.Window) {
		w.User.WriteFile("build/file", "")
		for _, try := range []struct {
			key    string
			status int
		}{{"n", 126}, {"C-c", 130}, {"y", 0}} {
			w.Enter(`egressbox run --name $'\e[2Jname' -c $'rm -rf build # \e[8m'`)
			contains(t, w.AwaitCard("Run this dangerous command?"), `\x1b[2Jname`, `rm -rf build # \x1b[8m`, "DANGER")
			w.Press(try.key)
			w.Finish(try.status)
			if w.User.Exists("build") == (try.key == "y") {
				t.Errorf("the key %s had the wrong effect", try.key)
			}
		}
	},
	"Ctrl-C at a question ends the command": func(t *testing.T, w *windowtest.Window) {
		host := testnet.NewHost(t).Web()
		// With echo off the command has the keyboard; otherwise the real terminal keeps it.
		for _, setUp := range []string{"true", "stty -echo"} {
			w.Enter("egressbox run -- sh -c '" + setUp + "; exec curl -s " + host.Name + "'")
			w.Answer(host.Address(80), "C-c")
			contains(t, w.Finish(130), "interrupted")
		}
		host.WantUntouched()
	},
	"Ctrl-C ends a loop": func(t *testing.T, w *windowtest.Window) {
		w.Enter(`for i in 1 2; do egressbox run -- sh -c "echo round $i; exec sleep 600"; done`)
		w.Await(`round 1$`)
		w.Press("C-c")
		w.Finish(130)
	},
	"the terminal is restored after a kill": func(t *testing.T, w *windowtest.Window) {
		w.Enter(`stty -g >before; egressbox run -- sh -c 'stty raw -echo; printf "\033[?1049h"; kill -9 $$'; stty -g | cmp before`)
		contains(t, w.Finish(0), "stty raw")
		if got := w.Control("display-message", "-p", "#{alternate_on}"); got != "0\n" {
			t.Error("the alternate screen is still showing")
		}
	},
}
