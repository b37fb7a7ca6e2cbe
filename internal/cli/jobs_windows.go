package cli

import (
	"os"
	"syscall"

	"github.com/egressbox/egressbox/internal/terminal"
)

var forwardedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// Windows has no job control.
type jobControl struct{ stopRequests, continued chan os.Signal }

func newJobControl(*terminal.Console, func(os.Signal) error) *jobControl { return &jobControl{} }

func (*jobControl) requestStop() {}

func (*jobControl) followStop() {}

func (*jobControl) resume() {}

func dieOfCtrlC() {}
