package approvals

import "os/exec"

// killAsGroup leaves the default, which kills the process alone.
func killAsGroup(*exec.Cmd) {}
