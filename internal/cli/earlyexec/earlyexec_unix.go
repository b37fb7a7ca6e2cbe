//go:build unix

package earlyexec

import (
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/egressbox/egressbox/internal/cli/caller"
	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/cli/job"
	"github.com/egressbox/egressbox/internal/live"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

// init returns, with nothing changed, for all that main has to explain.
func init() {
	sandbox, words, isPlain := parse(os.Args[1:])
	if !isPlain || descriptors.Mentioned(os.Args) != nil || mayBeTerminal(os.Stdin) || mayBeTerminal(os.Stdout) || mayBeTerminal(os.Stderr) {
		return
	}
	folders, err := dirs.Find()
	if err != nil {
		return
	}
	registry := live.In(folders.State)
	info, found := registry.Peek(sandbox)
	if !found {
		return
	}
	if owner, err := caller.Dial(registry, info); err == nil {
		os.Exit(execute(owner, words))
	}
}

func parse(args []string) (sandbox string, words live.Words, isPlain bool) {
	if len(args) < 3 || args[0] != "exec" || strings.HasPrefix(args[1], "-") {
		return "", words, false
	}
	switch rest := args[2:]; {
	case rest[0] == "--" && len(rest) > 1:
		words.Args = live.Bytes(rest[1:])
	case rest[0] == "-c" && len(rest) == 2:
		words.Args, words.IsScript = live.Bytes(rest[1:]), true
	case !strings.HasPrefix(rest[0], "-"):
		words.Args = live.Bytes(rest)
	}
	return args[1], words, words.Args != nil
}

func mayBeTerminal(stream *os.File) bool {
	info, err := stream.Stat()
	if err == nil && info.Mode()&fs.ModeCharDevice == 0 {
		return false
	}
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(info, null)
}

func execute(owner *caller.Call, words live.Words) int {
	print := func(line string) { fmt.Fprintln(os.Stderr, printable.Line(line)) }
	status := job.StatusFailed
	_, _, err := owner.Ask(live.Message{Hello: true})
	if err == nil {
		e := caller.NewExecution(owner, job.NoConsole{}, print)
		status = e.Run(live.Exec{Words: words}, os.Stdin, os.Stdout, os.Stderr).Status
		err = e.Close()
	}
	if err != nil {
		print("egressbox: " + err.Error())
	}
	return status
}
