//go:build unix

package egress

import (
	"errors"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

func TestTheSecretFileMustBeSmallAndRegular(t *testing.T) {
	t.Setenv(hosttrust.WebhookSecretVariable, "")
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.WriteFile("good", []byte("whsec_"+strings.Repeat("A", 32)+"\n"), 0o600),
		os.WriteFile("large", make([]byte, maxSecretBytes+1), 0o600),
		syscall.Mkfifo("pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]error{"good": nil, "large": fsutil.ErrTooLarge, "pipe": fsutil.ErrNotRegular} {
		settings := config.Approvals{WebhookURL: &url.URL{Scheme: "https", Host: "approver.test"}, WebhookSecretFile: file}
		if _, err := newWebhook(settings); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", file, err, want)
		}
	}
}
