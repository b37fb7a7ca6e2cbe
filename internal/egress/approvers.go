package egress

import (
	"fmt"
	"os"
	"strings"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
)

// WebhookSecretVariable holds the webhook's secret. No command inherits it.
const WebhookSecretVariable = "EGRESSBOX_WEBHOOK_SECRET"

const maxSecretBytes = 4096

// ReadWebhookSecret reads approvals.webhook.secretFile. It never waits on a pipe.
func ReadWebhookSecret(path string) ([]byte, error) { return fsutil.ReadSmall(path, maxSecretBytes) }

// configuredApprovers returns those that the settings name.
func configuredApprovers(settings config.Approvals, writable func(string) bool) (approvers []approvals.Approver, reviewer approvals.Approver, err error) {
	if settings.WebhookURL != nil {
		secret := os.Getenv(WebhookSecretVariable)
		if secret == "" && settings.WebhookSecretFile != "" {
			content, err := ReadWebhookSecret(settings.WebhookSecretFile)
			if err != nil {
				return nil, nil, fmt.Errorf("cannot read approvals.webhook.secretFile %s: %w", settings.WebhookSecretFile, err)
			}
			if secret = string(content); strings.TrimSpace(secret) == "" {
				return nil, nil, fmt.Errorf("approvals.webhook.secretFile %s is empty; put the secret in it", settings.WebhookSecretFile)
			}
		}
		webhook, err := approvals.NewWebhook(settings.WebhookURL.String(), strings.TrimSpace(secret))
		if err != nil {
			return nil, nil, err
		}
		approvers = append(approvers, webhook)
	}
	if len(settings.ReviewerCommand) > 0 {
		if reviewer, err = approvals.NewReviewer(settings.ReviewerCommand, writable); err != nil {
			return nil, nil, err
		}
	}
	return approvers, reviewer, nil
}
