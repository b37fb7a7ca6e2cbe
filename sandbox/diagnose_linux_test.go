package sandbox

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/hosttrust"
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
			`AppArmor restricts.*fix: .*profile egressbox "/usr/bin/egressbox".*sudo apparmor_parser -r$`,
		},
		"AppArmor, a program elsewhere": {
			fmt.Errorf("mount: %w", syscall.EACCES), hostFacts{appArmorRestricts: "1", executable: "/opt/my app/run"},
			`"/opt/my\\040app/run".*tee /etc/apparmor.d/egressbox.opt.my_20app.run `,
		},
		"AppArmor, an unconfined container": {
			errors.New("bwrap: setting up uid map: Permission denied"), hostFacts{appArmorRestricts: "1", inContainer: true, executable: "/egressbox"},
			`the host's AppArmor restricts.*on the host.*tee /etc/apparmor.d/egressbox .*apparmor=egressbox .*seccomp=unconfined`,
		},
		"AppArmor, a default container": {refused, hostFacts{appArmorRestricts: "1", inContainer: true}, `apparmor=egressbox .*seccomp=unconfined`},
		"Docker's /proc":                {errors.New("bwrap: Can't mount proc on /newroot/proc: Operation not permitted"), hostFacts{inContainer: true}, `systempaths=unconfined.*hostUsers: false`},
		"no SETFCAP":                    {refused, hostFacts{inContainer: true, rootCannotMap: true}, `--cap-add SETFCAP`},
		"Docker's seccomp":              {refused, hostFacts{inContainer: true}, `seccomp=unconfined`},
		"Docker's AppArmor":             {errors.New("bwrap: Failed to make / slave: Permission denied"), hostFacts{inContainer: true}, `apparmor=unconfined`},
		"old bwrap":                     {errors.New("bwrap: Unknown option --perms"), hostFacts{}, `0\.6 or later`},
		"no bwrap":                      {errNoBwrap, hostFacts{}, `install the package bubblewrap`},
		"untrusted bwrap":               {errors.Join(errNoBwrap, hosttrust.ErrWritable), hostFacts{}, `could have replaced.*fix: use --backend builtin$`},
		"hanging bwrap":                 {os.ErrDeadlineExceeded, hostFacts{}, `hangs.*--backend builtin`},
		"unknown":                       {errors.New("odd"), hostFacts{}, `bwrap: odd$`},
	} {
		if got := explain([]failure{{Bwrap, c.err}}, c.facts).Error(); !regexp.MustCompile("(?s)" + c.want).MatchString(got) {
			t.Errorf("%s: %q does not match %q", name, got, c.want)
		}
	}
}
