package cli

import (
	"os"
	"syscall"

	"github.com/egressbox/egressbox/internal/terminal"
)

var forwardedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

var stopSignal, continueSignal os.Signal

// Windows has no job control.
type jobControl struct {
	send                    func(os.Signal) error
	stopRequests, continued chan os.Signal
}

func newJobControl(*terminal.Console) *jobControl { return &jobControl{} }

func (*jobControl) requestStop() {}

func (*jobControl) followStop() {}

func (*jobControl) resume() {}

func dieOfCtrlC() {}
