package hosttrust

import "os/exec"

// detach leaves the default, which kills the process alone.
func detach(*exec.Cmd, bool) {}
