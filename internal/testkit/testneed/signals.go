package testneed

import (
	"os"
	"os/signal"
	"syscall"
)

// Signals lets children hear a hang-up and an interrupt, though the tests were started by nohup or in
// the background. A child inherits that a signal is ignored, but not that it is caught.
func Signals() {
	for _, each := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(each) {
			signal.Notify(make(chan os.Signal, 1), each)
		}
	}
}
