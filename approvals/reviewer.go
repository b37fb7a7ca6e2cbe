package approvals

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

// pass is a reviewer's way to leave a question to the other approvers.
const pass Answer = "pass"

type reviewer struct {
	host    hosttrust.Host
	command []string
}

// NewReviewer returns an approver that runs command for each question. The
// question is JSON on its standard input. It prints an [Answer] or "pass", bare
// or in a [Reply], and exits with status 0; anything else is no
// answer. When the question ends it is killed, on Unix with its process group.
//
// It runs outside the sandbox, so nothing that the sandbox wrote may steer it.
// It starts in the root folder. A program or an argument that writable reports is
// refused, and it gets no variable that leads there, nor the webhook's secret.
func NewReviewer(command []string, writable func(path string) bool) (Approver, error) {
	if len(command) == 0 {
		return nil, errors.New("the reviewer command is empty: name a program")
	}
	if writable == nil {
		return nil, errors.New("the reviewer needs to be told which paths the sandbox can write")
	}
	host := hosttrust.Host{Environ: os.Environ(), Writable: writable}
	if _, err := host.Check(command); err != nil {
		return nil, fmt.Errorf("the reviewer command %q cannot be run: %w", command[0], err)
	}
	return &reviewer{host, slices.Clone(command)}, nil
}

func (r *reviewer) Connected() bool { return true }

func (r *reviewer) Present(ctx context.Context, question Question, settle Settle) error {
	return r.Ask(ctx, question, settle.Reply)
}

func (r *reviewer) Ask(ctx context.Context, question Question, settle func(Reply) error) error {
	reply, err := r.run(ctx, question)
	if err == nil && reply.Answer != pass {
		err = deliver(question, reply.Via("reviewer"), settle)
	}
	if err != nil {
		return fmt.Errorf("no answer from the reviewer %s: %w", filepath.Base(r.command[0]), err)
	}
	return nil
}

func (r *reviewer) run(ctx context.Context, question Question) (Reply, error) {
	input, err := json.Marshal(question)
	if err != nil {
		return Reply{}, err
	}
	stdout, stderr, err := r.host.Output(ctx, hosttrust.Command{Words: r.command, Stdin: append(input, '\n'), MaxOutput: maxReplyBytes})
	reply, complaint := bytes.TrimSpace(stdout), bytes.TrimSpace(stderr)
	switch {
	case err != nil && len(complaint) > 0:
		return Reply{}, fmt.Errorf("%w: %.200s", err, complaint[bytes.LastIndexByte(complaint, '\n')+1:])
	case err != nil:
		return Reply{}, err
	case bytes.HasPrefix(reply, []byte("{")):
		return decodeReply(reply)
	default:
		return Reply{Answer: Answer(reply)}, nil
	}
}
