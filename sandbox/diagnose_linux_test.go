package sandbox

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
)

func TestExplainNamesCauseAndFix(t *testing.T) {
	refused := fmt.Errorf("%w: %w", errNoNamespaces, syscall.EPERM)
	for name, c := range map[string]struct {
		err   error
		facts hostFacts
		want  string
	}{
		"WSL 1":           {refused, hostFacts{kernelRelease: "4.4.0-19041-Microsoft"}, `WSL 1.*wsl --set-version`},
		"WSL 2":           {refused, hostFacts{kernelRelease: "6.6.87.2-microsoft-standard-WSL2"}, `refuses user namespaces`},
		"switched off":    {refused, hostFacts{maxUserNamespaces: "0"}, `switched off.*user.max_user_namespaces=`},
		"Debian's switch": {refused, hostFacts{unprivilegedClone: "0"}, `unprivileged_userns_clone=1`},
		"AppArmor": {
			errors.New("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"), hostFacts{appArmorRestricts: "1"},
			`AppArmor.*bwrap-userns-restrict.*last resort.*sysctl`,
		},
		"Docker's /proc":    {errors.New("bwrap: Can't mount proc on /newroot/proc: Operation not permitted"), hostFacts{inContainer: true}, `systempaths=unconfined.*hostUsers: false`},
		"no SETFCAP":        {refused, hostFacts{inContainer: true, rootCannotMap: true}, `--cap-add SETFCAP`},
		"Docker's seccomp":  {refused, hostFacts{inContainer: true}, `seccomp=unconfined`},
		"Docker's AppArmor": {errors.New("bwrap: Failed to make / slave: Permission denied"), hostFacts{inContainer: true}, `apparmor=unconfined`},
		"old bwrap":         {errors.New("bwrap: Unknown option --perms"), hostFacts{}, `0\.8 or later`},
		"no bwrap":          {errNoBwrap, hostFacts{}, `install the package bubblewrap`},
		"hanging bwrap":     {os.ErrDeadlineExceeded, hostFacts{}, `hangs.*--backend builtin`},
		"unknown":           {errors.New("odd"), hostFacts{}, `bwrap: odd$`},
	} {
		if got := explain([]failure{{Bwrap, c.err}}, c.facts).Error(); !regexp.MustCompile("(?s)" + c.want).MatchString(got) {
			t.Errorf("%s: %q does not match %q", name, got, c.want)
		}
	}
}
