package gatehook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// init takes the process over if an agent has started it as a hook, and passes the event on standard
// input to the gate. Every program that can own a sandbox links this package, and so can be its hook.
func init() {
	if len(os.Args) < 2 || os.Args[1] != argument {
		return
	} else if len(os.Args) > 2 {
		tellBlocks(os.Args[2])
		os.Exit(0)
	}
	answer, err := call(os.Getenv(SocketVariable), os.Stdin)
	if answer == allowed {
		os.Exit(0)
	} else if err != nil {
		answer = fmt.Sprintf("the command was not run: the gate did not answer (%v)", err)
	}
	answer = "egressbox: " + answer
	// Copilot reads the first, and the others the second.
	_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"permissionDecision": "deny", "permissionDecisionReason": answer, "decision": "block", "reason": answer})
	fmt.Fprintln(os.Stderr, answer)
	os.Exit(2)
}

func tellBlocks(event string) {
	_, _ = io.Copy(io.Discard, os.Stdin) // an agent may take a closed pipe for a failure
	blocks, _ := call(os.Getenv(SocketVariable), strings.NewReader(askForBlocks))
	if blocks == "" {
		return
	}
	output := map[string]string{"additionalContext": blocks}
	if strings.HasPrefix(event, "post") { // Copilot's names, and ours for opencode
		_ = json.NewEncoder(os.Stdout).Encode(output)
		return
	}
	output["hookEventName"] = event
	_ = json.NewEncoder(os.Stdout).Encode(map[string]map[string]string{"hookSpecificOutput": output})
}

func call(socket string, event io.Reader) (string, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_, err = io.Copy(conn, event)
	err = errors.Join(err, conn.CloseWrite())
	if answer, _ := io.ReadAll(conn); len(answer) > 0 {
		return string(answer), nil
	}
	return "", cmp.Or(err, io.ErrUnexpectedEOF)
}
