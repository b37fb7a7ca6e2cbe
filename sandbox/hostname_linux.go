package sandbox

import (
	"os"
	"slices"
	"strings"
)

func (p Plan) changesHostname() bool {
	own, _ := os.Hostname()
	return p.Hostname != "" && p.Hostname != own
}

// refusesHostname knows both back ends' words. A container's seccomp profile refuses the call, and no probe can tell beforehand.
func refusesHostname(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "sethostname: ") || strings.Contains(err.Error(), "Can't set hostname"))
}

// withOwnHostname leaves the sandbox the machine's name, which protects nothing. Programs look their host's name up, so it has to resolve.
func (p Plan) withOwnHostname() Plan {
	p.Hostname, _ = os.Hostname()
	p.Mounts = slices.Clone(p.Mounts)
	for i, mount := range p.Mounts {
		if mount.Kind == Generated && strings.HasSuffix(mount.Path, "hosts") {
			p.Mounts[i].Content = slices.Concat(mount.Content, []byte("127.0.0.1 "+p.Hostname+"\n::1 "+p.Hostname+"\n"))
		}
	}
	return p
}
