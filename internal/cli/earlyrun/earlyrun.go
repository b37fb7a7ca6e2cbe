// Package earlyrun starts the launcher of a run, which gets ready while net/http, Prometheus
// and goproxy are initialised and the settings are read. A wrong guess costs only time.
//
// Go initialises the ready package whose import path sorts first, so this one
// follows package sandbox at once. It must import nothing that needs net/http.
package earlyrun

import (
	"cmp"
	"os"
	"strings"

	"github.com/egressbox/egressbox/internal/cli/descriptors"
	"github.com/egressbox/egressbox/internal/headstart"
	"github.com/egressbox/egressbox/sandbox"
)

func init() {
	// The launcher must not inherit a descriptor that is meant for the command, and keep it open.
	if backend, isRun := guess(os.Args[1:], os.Getenv("EGRESSBOX_BACKEND")); isRun && descriptors.Mentioned(os.Args) == nil {
		headstart.Begin(backend)
	}
}

func guess(args []string, fromEnvironment string) (backend string, isRun bool) {
	if len(args) < 2 || args[0] != "run" {
		return "", false
	}
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		switch name, value, hasValue := strings.Cut(args[i], "="); {
		case name == "--pass-fd", name == "--dry-run":
			return "", false
		case name == "--backend" && hasValue:
			backend = value
		case name == "--backend" && i+1 < len(args):
			backend = args[i+1]
		}
	}
	return cmp.Or(backend, fromEnvironment, string(sandbox.Auto)), true
}
