package egress

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/policy"
)

const maxSecretBytes = 4096 // a larger file is refused

// ReadWebhookSecret reads approvals.webhook.secretFile. It never waits on a pipe.
func ReadWebhookSecret(path string) ([]byte, error) { return fsutil.ReadSmall(path, maxSecretBytes) }

// Questions says who is asked under the settings: the approvers that they name, and those given.
func Questions(asker approvals.Sandbox, settings config.Approvals, trust hosttrust.Record, others ...approvals.Approver) (q approvals.Options, err error) {
	q.Sandbox, q.Timeout = asker, settings.Timeout
	if settings.Policy == config.AskNever {
		return q, nil
	}
	if settings.WebhookURL != nil {
		webhook, err := newWebhook(settings)
		if err != nil {
			return q, err
		}
		q.Approvers = append(q.Approvers, webhook)
	}
	q.Approvers = append(q.Approvers, others...)
	if len(settings.ReviewerCommand) > 0 {
		q.Reviewer, err = approvals.NewReviewer(settings.ReviewerCommand, trust.CouldWrite)
	}
	return q, err
}

func newWebhook(settings config.Approvals) (approvals.Approver, error) {
	secret := os.Getenv(hosttrust.WebhookSecretVariable)
	if secret == "" && settings.WebhookSecretFile != "" {
		content, err := ReadWebhookSecret(settings.WebhookSecretFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read approvals.webhook.secretFile %s: %w", settings.WebhookSecretFile, err)
		}
		if secret = string(content); strings.TrimSpace(secret) == "" {
			return nil, fmt.Errorf("approvals.webhook.secretFile %s is empty; put the secret in it", settings.WebhookSecretFile)
		}
	}
	return approvals.NewWebhook(settings.WebhookURL.String(), strings.TrimSpace(secret))
}

func newDesk(questions approvals.Options, sink Sink) *approvals.Desk {
	questions.Asked, questions.Ended, questions.Notify = sink.Asked, sink.Ended, sink.Notify
	return approvals.NewDesk(questions)
}

// Confirm asks about a command, which needs no [Egress] until the answer is yes.
func Confirm(ctx context.Context, questions approvals.Options, sink Sink, question approvals.Question) policy.Verdict {
	desk := newDesk(questions, sink)
	defer desk.Close()
	return desk.Confirm(ctx, question)
}
