//go:build linux

package approvals_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestTerminal(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for name, scenario := range scenarios {
		cases[name] = func(t *testing.T) { scenario(t, openWindow(t, newUser(t))) }
	}
	for backend, account := range map[testnet.Backend]testnet.Account{testnet.Bwrap: testnet.Ordinary, testnet.Builtin: testnet.Root} {
		cases["a shell inside/"+string(backend)] = func(t *testing.T) {
			checkShellInside(t, openWindow(t, testnet.NewUser(t, account).WithBackend(backend)), "run")
		}
	}
	together(t, cases)
}

func checkShellInside(t *testing.T, w *window, command string) {
	host := testnet.NewHost(t).Web()
	w.enter(`stty -g >before; egressbox ` + command + ` -- env 'PS1=[inside $?]' bash --norc && stty -g | cmp before`)
	w.await(`\[inside 0\]$`)
	w.enter(`test -c "$(tty)" && sh -c 'echo running; exec sleep 600'`)
	w.await(`\nrunning$`)
	w.press("C-z")
	w.await(`Stopped.*\[inside 148\]$`)
	w.enter("fg; (exit 7)")
	w.await(`exit 7\) *\nsh -c[^\n]*$`)
	// The job's name is shown a moment before the job has the terminal.
	testkit.Eventually(t, "Ctrl-C to end the job", func() bool {
		w.press("C-c")
		return strings.Contains(w.await(""), "[inside 130]")
	})
	w.control("resize-window", "-x", "91", "-y", "33")
	w.enter(`clear; until [ "$(stty size)" = '33 91' ]; do sleep 0.1; done; curl -sS ` + host.Name + `; read line; echo "<$line>"`)
	w.answer(host.Address(80), "y")
	w.await("allowed once.*hello from the far side")
	w.enter("typed")
	w.await(`<typed> *\n\[inside 0\]$`)
	w.enter("exit")
	w.finish(0)
}

var scenarios = map[string]func(*testing.T, *window){
	"vim": func(t *testing.T, w *window) {
		testneed.Program(t, "vim", "vim")
		asked, denied := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		w.user.WriteFile("notes", "first line\n")
		w.user.WriteFile("edit", "#!/bin/sh\nmkfifo /tmp/cue\n(read a </tmp/cue; "+proxied+denied.Name+"; curl -s -o got "+asked.Name+") 2>/dev/null &\nexec vim --clean notes\n")
		w.enter("egressbox run --deny " + denied.Name + " -- ./edit")
		w.await("^first line")
		w.press("C-z")
		w.await("Stopped")
		w.finish(128 + int(syscall.SIGSTOP))
		w.enter("fg")
		w.await("^first line")
		w.enter(":call writefile([''], '/tmp/cue')")
		w.answer(asked.Address(80), "r")
		if screen := w.await("^first line *\n~"); strings.Contains(screen, "egressbox") {
			t.Errorf("vim has not redrawn:\n%s", screen)
		}
		testkit.Eventually(t, "the download", func() bool { return w.user.Exists("got") && w.user.ReadFile("got") == testnet.Greeting })
		w.press("A!", "Escape", ":wq", "Enter")
		contains(t, w.finish(0), "allowed for this run", "blocked "+denied.Name)
		if got := w.user.ReadFile("notes"); got != "first line!\n" {
			t.Errorf("vim got other keys than its own: %q", got)
		}
	},
	"a full-screen program in the background stops": func(t *testing.T, w *window) {
		testneed.Program(t, "vim", "vim")
		w.user.WriteFile("notes", "first line\n")
		w.enter("egressbox run -- vim --clean notes & wait $!")
		if screen := w.finish(128 + int(syscall.SIGTTOU)); strings.Contains(screen, "first line") {
			t.Errorf("vim drew over the shell:\n%s", screen)
		}
		w.enter("fg")
		w.await("^first line")
		w.enter(":q")
		w.finish(0)
	},
	"less": func(t *testing.T, w *window) {
		testneed.Program(t, "less", "less")
		for _, line := range []string{"seq 500 | egressbox run -- less", "egressbox run -- seq 500 | less"} {
			w.enter(line)
			w.await(`^1 *\n2.*:$`)
			w.press("G")
			w.await(`500 *\n\(END\)$`)
			w.press("q")
			w.finish(0)
		}
	},
	"a pipeline asks, and the background does not": func(t *testing.T, w *window) {
		asked, unasked := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		w.enter(`printf 'a\r\n\003' | egressbox run -- sh -c 'cat; curl -sS ` + asked.Name + `' | cat >out`)
		w.answer(asked.Address(80), "y")
		w.finish(0)
		if got := w.user.ReadFile("out"); got != "a\r\n\x03"+testnet.Greeting {
			t.Errorf("the pipe carried %q", got)
		}
		w.enter("egressbox run -- " + proxied + unasked.Name + " & wait $!")
		contains(t, w.finish(22), "blocked "+unasked.Address(80)+" (not_listed)")
		unasked.WantUntouched()
	},
	"a dangerous command": func(t *testing.T, w *window) {
		w.user.WriteFile("build/file", "")
		for _, try := range []struct {
			key    string
			status int
		}{{"n", 126}, {"C-c", 130}, {"y", 0}} {
			w.enter(`egressbox run --name $'\e[2Jname' -c $'rm -rf build # \e[8m'`)
			contains(t, w.awaitCard("Run this dangerous command?"), `\x1b[2Jname`, `rm -rf build # \x1b[8m`, "DANGER")
			w.press(try.key)
			w.finish(try.status)
			if w.user.Exists("build") == (try.key == "y") {
				t.Errorf("the key %s had the wrong effect", try.key)
			}
		}
	},
	"Ctrl-C at a question ends the command": func(t *testing.T, w *window) {
		host := testnet.NewHost(t).Web()
		// With echo off the command has the keyboard; otherwise the real terminal keeps it.
		for _, setUp := range []string{"true", "stty -echo"} {
			w.enter("egressbox run -- sh -c '" + setUp + "; exec curl -s " + host.Name + "'")
			w.answer(host.Address(80), "C-c")
			contains(t, w.finish(130), "interrupted")
		}
		host.WantUntouched()
	},
	"Ctrl-C ends a loop": func(t *testing.T, w *window) {
		w.enter(`for i in 1 2; do egressbox run -- sh -c "echo round $i; exec sleep 600"; done`)
		w.await(`round 1$`)
		w.press("C-c")
		w.finish(130)
	},
	"the terminal is restored after a kill": func(t *testing.T, w *window) {
		w.enter(`stty -g >before; egressbox run -- sh -c 'stty raw -echo; printf "\033[?1049h"; kill -9 $$'; stty -g | cmp before`)
		contains(t, w.finish(0), "stty raw")
		if got := w.control("display-message", "-p", "#{alternate_on}"); got != "0\n" {
			t.Error("the alternate screen is still showing")
		}
	},
}
