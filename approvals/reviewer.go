package approvals

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// pass is a reviewer's way to leave a question to the other approvers.
	pass Answer = "pass"
	// outputGrace is how long a reviewer's children may hold its output open after it exits.
	// It also bounds our own reading of that output, on a machine that may be busy.
	outputGrace = 2 * time.Second
	rootFolder  = string(filepath.Separator)
)

type reviewer struct {
	program    string
	args       []string
	searchPath string
}

// NewReviewer returns an approver that runs command for each question. The
// question is JSON on its standard input. It prints an [Answer] or "pass", bare
// or as {"decision": "pass"}, and exits with status 0; anything else is no
// answer. When the question ends it is killed, on Unix with its process group.
//
// It runs outside the sandbox, so nothing that the sandbox wrote may steer it.
// It starts in the root folder. A folder that writable reports is taken off its
// PATH, and such a program or argument is refused. writable has to follow links.
func NewReviewer(command []string, writable func(path string) bool) (Approver, error) {
	if len(command) == 0 {
		return nil, errors.New("the reviewer command is empty: name a program")
	}
	if writable == nil {
		return nil, errors.New("the reviewer needs to be told which paths the sandbox can write")
	}
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || writable(folder)
	})
	program, err := findProgram(command[0], folders)
	if err != nil {
		return nil, fmt.Errorf("the reviewer command cannot be run: %w", err)
	}
	for _, path := range append([]string{program}, command[1:]...) {
		if filepath.IsAbs(path) && writable(path) {
			return nil, fmt.Errorf("the reviewer command uses %q, which the sandbox can write: move it elsewhere", path)
		}
	}
	return &reviewer{program, slices.Clone(command[1:]), strings.Join(folders, string(filepath.ListSeparator))}, nil
}

func findProgram(name string, folders []string) (string, error) {
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	if filepath.Base(name) != name {
		return "", fmt.Errorf("%q is a relative path; give the whole path", name)
	}
	for _, folder := range folders {
		if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%q is not on the PATH, outside the folders that the sandbox can write", name)
}

func (r *reviewer) Connected() bool { return true }

func (r *reviewer) Present(ctx context.Context, question Question, settle Settle) error {
	answer, err := r.run(ctx, question)
	if err == nil && answer != pass {
		err = deliver(question, answer, settle)
	}
	if err != nil {
		return fmt.Errorf("no answer from the reviewer %s: %w", filepath.Base(r.program), err)
	}
	return nil
}

func (r *reviewer) run(ctx context.Context, question Question) (Answer, error) {
	input, err := json.Marshal(question)
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &boundedBuffer{onFull: stop}, &boundedBuffer{onFull: func() {}}
	cmd := exec.CommandContext(ctx, r.program, r.args...)
	cmd.Dir = rootFolder
	cmd.Env = append(cmd.Environ(), "PATH="+r.searchPath)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), stdout, stderr
	cmd.WaitDelay = outputGrace
	killAsGroup(cmd)

	err = cmd.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		_ = cmd.Cancel()
		err = errors.New("it left a process behind that holds its output open")
	}
	reply, complaint := bytes.TrimSpace(stdout.data), bytes.TrimSpace(stderr.data)
	switch {
	case stdout.full:
		return "", errLongReply
	case err != nil && len(complaint) > 0:
		return "", fmt.Errorf("%w: %.200s", err, complaint[bytes.LastIndexByte(complaint, '\n')+1:])
	case err != nil:
		return "", err
	case bytes.HasPrefix(reply, []byte("{")):
		return decodeReply(reply)
	default:
		return Answer(reply), nil
	}
}

// A boundedBuffer drops what goes beyond maxReplyBytes.
type boundedBuffer struct {
	data   []byte
	full   bool
	onFull func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	room := maxReplyBytes - len(b.data)
	b.data = append(b.data, p[:min(room, len(p))]...)
	if len(p) > room {
		b.full = true
		b.onFull()
	}
	return len(p), nil
}
