package launch

import (
	"os"

	"github.com/egressbox/egressbox/sandbox"
)

// tellOfOwners is a warning, since the command was told that it had succeeded.
func (p *Process) tellOfOwners() {
	if started, inSandbox := p.job.(*sandbox.Process); !inSandbox || !started.ChownIgnored() {
		return
	}
	line := "the command's changes of group had no effect, since a sandbox has only your main group; if they matter, run chgrp on the host"
	if os.Geteuid() == 0 {
		line = "the command's changes of owner or group had no effect, since a sandbox has only one user: the files are root's, and no more can be made set-user-ID; if owners matter, run chown on the host"
	}
	p.notify(Warning, line)
}
