package launch

import (
	"os"

	"github.com/creack/pty"
)

// terminalFolder is held open, so that the host can make a pty that has a name inside.
const terminalFolder = "/dev/pts"

// OpenPty makes a terminal for one more command.
func (s *Sandbox) OpenPty() (master, slave *os.File, err error) {
	if err := s.enter(); err != nil {
		return nil, nil, err
	}
	defer s.busy.Done()
	if s.isBuilt.Load() && s.box.Folders[terminalFolder] != nil {
		return openPty(s.box.Folders[terminalFolder])
	}
	return pty.Open()
}
