package launch

import (
	"os"

	"github.com/creack/pty"
)

// terminalFolder is held open, so that the host can make a pty that has a name inside.
const terminalFolder = "/dev/pts"

// OpenPty makes a terminal for one more command. One that runs outside the sandbox gets
// the host's, since any process inside could read what is typed at one of the sandbox's.
func (s *Sandbox) OpenPty(command Command) (master, slave *os.File, err error) {
	if err := s.enter(); err != nil {
		return nil, nil, err
	}
	defer s.busy.Done()
	if verdict, _ := Judge(s.Settings, s.options.Overlay, command); !verdict.Outside && s.isBuilt.Load() && s.box.Folders[terminalFolder] != nil {
		return openPty(s.box.Folders[terminalFolder])
	}
	return pty.Open()
}
