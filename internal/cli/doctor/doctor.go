// Package doctor starts a real sandbox, and reports on each layer of protection.
package doctor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/sandbox"
)

// A Status is how a layer stands.
type Status string

// The statuses. Only Failed keeps a run from starting.
const (
	OK      Status = "ok"
	Off     Status = "off"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// A Finding is the state of one layer.
type Finding struct {
	Layer  string `json:"layer"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Report holds a finding for each layer.
type Report []Finding

// Examine looks at the settings, a real sandbox and serve.
func Examine(place workspace.Place) Report {
	scope := &workspace.Scope{Place: place}
	settingsFinding := examineSettings(scope)
	report := append(examineSandbox(scope), settingsFinding)
	return append(report, examineUpstream(scope.Settings.Network), examineServe(place.Dirs.State))
}

// examineSettings fills in the scope's settings: defaults, if the real ones are broken.
func examineSettings(scope *workspace.Scope) Finding {
	const layer = "config"
	warnings, err := launch.Check(scope.Place)
	settings, loadErr := config.Load(scope.Request)
	if scope.Settings = settings; loadErr != nil {
		scope.Settings = &config.Settings{Isolation: config.Isolation{Backend: sandbox.Auto}}
	}
	switch err = cmp.Or(err, loadErr); {
	case err != nil:
		return Finding{layer, Failed, err.Error(), "correct the settings; egressbox config check tests them"}
	case len(warnings) > 0:
		return Finding{layer, Warning, strings.Join(warnings, "\n  "), ""}
	default:
		return Finding{layer, OK, "the settings are valid; yours belong in " + scope.Settings.Files.User, ""}
	}
}

func examineSandbox(scope *workspace.Scope) Report {
	const layer = "back end"
	backend := scope.Settings.Isolation.Backend
	switchedOff := launch.WhySwitchedOff(scope.Settings)
	if backend == sandbox.App {
		backend = sandbox.Auto
	}
	found, err := launch.RunProbe(scope, backend)
	if err != nil {
		detail, fix, _ := strings.Cut(err.Error(), "\n  fix: ")
		report := Report{{layer, Failed, detail, fix}}
		if switchedOff != "" {
			report[0].Status, report[0].Detail = Warning, "switched off: "+switchedOff+"\n  "+detail
		}
		return append(report, untestedLayers()...)
	}
	report := Report{{layer, OK, string(found.Backend), ""}}
	if switchedOff != "" {
		report[0] = Finding{layer, Warning, "switched off: " + switchedOff + "; " + string(found.Backend) + " would work", "see isolation in: egressbox config show"}
	}
	if runtime.GOOS != "linux" {
		return append(report, Finding{"capture", Off, "this system has no network namespaces, so programs that ignore the proxy variables have no network", ""})
	}
	if backend == sandbox.Auto && found.Backend != sandbox.Bwrap {
		if _, err := launch.RunProbe(scope, sandbox.Bwrap); err != nil {
			report = append(report, passedOverBwrap(err))
		}
	}
	return append(report, linuxLayers(found, scope.Settings.Network.AllowAllUnixSockets)...)
}

func untestedLayers() (report Report) {
	if runtime.GOOS == "linux" {
		for _, layer := range []string{"user namespaces", "capture", "seccomp", "Landlock"} {
			report = append(report, Finding{layer, Off, "not tested, since no sandbox started", ""})
		}
	}
	return report
}

func passedOverBwrap(err error) Finding {
	_, detail, _ := strings.Cut(err.Error(), "\n  bwrap: ")
	detail, fix, _ := strings.Cut(detail, "\n  fix: ")
	return Finding{"bwrap", Off, "not used, which costs no protection: " + detail, fix}
}

func linuxLayers(found *launch.Probe, allSockets bool) Report {
	namespaces := Finding{"user namespaces", OK, "the command holds no capability, and can gain none", ""}
	if strings.Trim(found.Status["CapPrm"], "0") != "" || found.Status["NoNewPrivs"] != "1" {
		namespaces = Finding{namespaces.Layer, Failed, "the command kept privileges", "try --backend builtin"}
	} else if cause, open := found.Gap(sandbox.LayerDevices); open {
		namespaces = Finding{namespaces.Layer, Warning, cause, ""}
	} else if cause, open := found.Gap(sandbox.LayerNesting); open {
		namespaces = Finding{namespaces.Layer, Warning, cause, ""}
	}

	capture := Finding{"capture", OK, "TCP and DNS from any client, IPv4 and IPv6", ""}
	if found.Network.CaptureErr != nil {
		capture = Finding{
			capture.Layer, Warning, "only programs that obey the proxy variables have a network; the boundary is the same\n  " + found.Network.CaptureErr.Error(),
			captureFix(kernelRelease()),
		}
	} else if len(found.Network.Captured) == 1 {
		capture.Detail = "TCP and DNS from any client; the kernel offers no IPv6"
	}

	seccomp := Finding{"seccomp", OK, "the filter is in force", ""}
	if found.Status["Seccomp"] != "2" {
		seccomp = Finding{seccomp.Layer, Failed, "the kernel reports no filter", "use a kernel with CONFIG_SECCOMP_FILTER"}
	}

	landlock := Finding{"Landlock", OK, "the host's Unix sockets are closed unless granted", ""}
	if cause, open := found.Gap(sandbox.LayerSockets); open {
		landlock = Finding{
			landlock.Layer, Warning, "a Unix socket that the host binds in a readable folder during a run is open: " + cause,
			"start such servers first, or hide their sockets' folders with filesystem.denyRead",
		}
		if allSockets {
			landlock.Detail, landlock.Fix = "the host's Unix sockets in readable folders are open: "+cause, "name those that are needed in network.allowUnixSockets"
		}
	}
	return Report{namespaces, capture, seccomp, landlock}
}

func kernelRelease() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // it only chooses the advice
	return string(release)
}

func captureFix(kernelRelease string) string {
	if strings.Contains(kernelRelease, "-microsoft-") && (strings.HasPrefix(kernelRelease, "4.") || strings.HasPrefix(kernelRelease, "5.")) {
		return "WSL's kernel has tproxy from 6.6 on; in Windows, run `wsl --update` and then `wsl --shutdown`"
	}
	return "sudo modprobe nft_tproxy; if bwrap is setuid, use --backend builtin"
}

func examineUpstream(settings config.Network) Finding {
	const layer = "upstream proxy"
	switch upstream, err := egress.FindUpstream(settings); {
	case err != nil:
		return Finding{layer, Failed, err.Error(), ""}
	case upstream == nil:
		return Finding{layer, Off, "none; hosts are dialled directly", ""}
	default:
		return Finding{layer, Warning, "it resolves the names, so only literal addresses are checked for being private", "have it refuse private addresses"}
	}
}

func examineServe(stateDir string) Finding {
	const layer = "serve"
	switch address, err := runlink.ServeAddress(stateDir); {
	case errors.Is(err, runlink.ErrNoServe):
		return Finding{layer, Off, "not running; runs work without it", "for the page and metrics, start: egressbox serve"}
	case err != nil:
		return Finding{layer, Warning, err.Error(), ""}
	default:
		return Finding{layer, OK, "listening on " + address.String(), ""}
	}
}

// Healthy reports whether a run can start.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f Finding) bool { return f.Status == Failed })
}

// Print writes a table, or one JSON object.
func (r Report) Print(out io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(printable.JSON(out)).Encode(struct {
			Healthy bool   `json:"healthy"`
			Layers  Report `json:"layers"`
		}{r.Healthy(), r})
	}
	var text strings.Builder
	for _, finding := range r {
		detail := finding.Detail
		if finding.Fix != "" {
			detail += "\n  fix: " + finding.Fix
		}
		layer, status := finding.Layer, finding.Status
		for line := range strings.SplitSeq(detail, "\n  ") {
			fmt.Fprintf(&text, "%-16s %-8s %s\n", layer, status, printable.Line(line))
			layer, status = "", ""
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
