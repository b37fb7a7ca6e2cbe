package job

import (
	"os"
	"syscall"
)

var forwardedSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

var StopSignal, ContinueSignal os.Signal

// Windows has no job control.
type jobControl struct {
	send                    func(os.Signal) error
	stopRequests, continued chan os.Signal
}

func newJobControl(Console) *jobControl { return &jobControl{} }

func (*jobControl) requestStop() {}

func (*jobControl) followStop() {}

func (*jobControl) resume() {}

func dieOfCtrlC() {}
