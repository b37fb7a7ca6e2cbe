package terminal

import (
	"context"
	"os"

	"github.com/egressbox/egressbox/approvals"
)

// Windows has no relay: the command gets the streams as they are, and nothing is asked.
type relay struct{}

func openRelay(*[3]*os.File) (*relay, error) { return nil, nil }

func (*relay) shows(*os.File) bool   { return false }
func (*relay) pty() *os.File         { return nil }
func (*relay) start()                {}
func (*relay) signal(os.Signal) bool { return false }
func (*relay) suspend()              {}
func (*relay) notice(string)         {}
func (*relay) connected() bool       { return false }
func (*relay) close()                {}

func (*relay) present(context.Context, approvals.Question, approvals.Settle) error { return nil }
