package egress

import (
	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/policy"
)

// HostPorts returns the ports of a client's localhost that the rules lead to the host.
func HostPorts(settings policy.Settings) []bridge.PortRange {
	if settings.Mode == policy.Off {
		return nil
	}
	var ports []bridge.PortRange
	for _, rule := range settings.Allow {
		if first, last, ok := rule.LocalhostPorts(); ok {
			ports = append(ports, bridge.PortRange{First: first, Last: last})
		}
	}
	return ports
}

const (
	// maxClientConnections is a quarter of what one port takes.
	maxClientConnections = 4096
	// descriptorsPerConnection keeps it to a quarter where open files are few.
	descriptorsPerConnection = 12
)

// ConnectionShare is [Options.MaxConnections] for one of many clients in a process.
func ConnectionShare() int {
	return int(max(1, min(fsutil.OpenFileLimit()/descriptorsPerConnection, maxClientConnections)))
}
