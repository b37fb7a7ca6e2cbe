package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/hosttrust"
)

// A failure is why one back end could not build the sandbox.
type failure struct {
	backend Backend
	err     error
}

// hostFacts holds the settings that are known to keep sandboxes from starting.
type hostFacts struct {
	kernelRelease     string
	maxUserNamespaces string
	unprivilegedClone string
	appArmorRestricts string
	inContainer       bool
	executable        string
	// rootCannotMap is for root without CAP_SETFCAP, which Linux asks of whoever maps uid 0.
	rootCannotMap bool
}

func readHostFacts() hostFacts {
	read := func(name string) string {
		value, _ := os.ReadFile("/proc/sys/" + name) // most kernels lack some of them
		return strings.TrimSpace(string(value))
	}
	exists := func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	}
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	self, _ := os.Executable() // without it, the profile is for the usual place
	return hostFacts{
		executable:        self,
		rootCannotMap:     err == nil && os.Geteuid() == 0 && held[0].Effective&(1<<unix.CAP_SETFCAP) == 0,
		kernelRelease:     read("kernel/osrelease"),
		maxUserNamespaces: read("user/max_user_namespaces"),
		unprivilegedClone: read("kernel/unprivileged_userns_clone"),
		appArmorRestricts: read("kernel/apparmor_restrict_unprivileged_userns"),
		inContainer:       exists("/.dockerenv") || exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}
}

// explain returns an error that says what each back end met, and the likely cause and fix.
func explain(failures []failure, facts hostFacts) error {
	var text strings.Builder
	for _, f := range failures {
		fmt.Fprintf(&text, "\n  %s: %v", f.backend, f.err)
	}
	if cause, fix := diagnose(failures, facts); cause != "" {
		fmt.Fprintf(&text, "\n  cause: %s\n  fix: %s", cause, fix)
	}
	return fmt.Errorf("%w%s", ErrUnavailable, text.String())
}

const orAttach = "\n  or leave the container as it is, and filter its network with `egressbox attach`"

func diagnose(failures []failure, facts hostFacts) (cause, fix string) {
	met := func(target error) bool {
		return slices.ContainsFunc(failures, func(f failure) bool { return errors.Is(f.err, target) })
	}
	said := func(phrases ...string) bool {
		return slices.ContainsFunc(failures, func(f failure) bool {
			message := strings.ToLower(f.err.Error())
			return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
		})
	}
	refused := met(errNoNamespaces) || said("new namespace", "uid map")
	isRestricted := facts.appArmorRestricts == "1" && said("not permitted", "permission denied", "no permissions")
	switch {
	case strings.HasSuffix(facts.kernelRelease, "-Microsoft"):
		return "WSL 1 has no namespaces", "convert the distribution with `wsl --set-version NAME 2`"
	case facts.maxUserNamespaces == "0":
		return "user namespaces are switched off", "sudo sysctl -w user.max_user_namespaces=15000"
	case refused && facts.unprivilegedClone == "0":
		return "user namespaces are switched off for ordinary users", "sudo sysctl -w kernel.unprivileged_userns_clone=1"
	case said("mount proc"):
		return "parts of /proc are masked, as in a container, so a new one cannot be mounted",
			"start the container with --security-opt systempaths=unconfined (in Kubernetes, procMount: Unmasked, which needs hostUsers: false)" + orAttach
	case isRestricted && !facts.inContainer:
		return appArmorCause, "give this program a profile, once:\n  " + installProfileCommand(facts.executable)
	case refused && said("no space left", "enospc"):
		return "the limit on namespaces is used up", "end some sandboxes, or raise the user.max_*_namespaces sysctls"
	case facts.inContainer && facts.rootCannotMap && refused:
		return "root lacks the capability SETFCAP, without which it gets no user namespace",
			"start the container with --cap-add SETFCAP, or as an ordinary user with --user" + orAttach
	case isRestricted:
		return "the host's " + appArmorCause + ", even in a container with apparmor=unconfined",
			"on the host, load a profile:\n  " + installProfileCommand(packagedPath) +
				"\n  then start the container with --security-opt apparmor=egressbox --security-opt seccomp=unconfined --security-opt systempaths=unconfined" + orAttach
	case facts.inContainer && (refused || said("/ slave", "mount: permission denied", "rtm_newaddr")):
		return "the container's seccomp or AppArmor profile forbids namespaces or mounts",
			"start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined" + orAttach
	case refused:
		return "the system refuses user namespaces to this process",
			"inside another sandbox, allow nesting there (isolation.allowNestedNamespaces); or use --backend app, which is no boundary"
	case met(os.ErrDeadlineExceeded):
		return "the launcher hangs", "look for a dead network mount, or reinstall bubblewrap; --backend builtin does without it"
	case said("function not implemented"):
		return "the built-in launcher needs Linux 5.12 or later", "install bubblewrap 0.6 or later"
	case said("unknown option --perms"):
		return "bubblewrap is too old", "install bubblewrap 0.6 or later, or use --backend builtin"
	case met(hosttrust.ErrWritable) && len(failures) == 1:
		return "a sandbox could have replaced bubblewrap", "use --backend builtin"
	case met(errNoBwrap) && len(failures) == 1:
		return "bubblewrap is not installed", "install the package bubblewrap, or use --backend builtin"
	default:
		return "", ""
	}
}
