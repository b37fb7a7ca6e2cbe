package launch

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egressbox/egressbox/bridge"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/sandbox"
)

// What follows is for commands that share the host's loopback, where nothing is captured.

// programVariable spares egressbox's path two shells' quoting and ssh's own.
const programVariable = "EGRESSBOX_PROGRAM"

// sshCommand uses no shared connection, which would lead around the proxy.
const sshCommand = `ssh -o ControlPath=none -o "ProxyCommand=\"\$` + programVariable + `\" connect -- '%h' %p"`

// withSSHThroughProxy leaves alone a way to run ssh that the user has chosen.
func withSSHThroughProxy(env []string) []string {
	self, err := os.Executable()
	if err != nil {
		return env
	}
	env = envlist.With(env, programVariable, self)
	if slices.ContainsFunc(env, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return (name == "GIT_SSH_COMMAND" || name == "GIT_SSH") && value != ""
	}) {
		return env
	}
	return envlist.With(env, "GIT_SSH_COMMAND", sshCommand)
}

// seatbeltPorts returns the host's ports that the command may connect to and
// listen on. Those connections pass no proxy, so each port is judged here, once.
func seatbeltPorts(network config.Network, stateDir string) (reach []bridge.PortRange, listen sandbox.Listen, err error) {
	named := egress.HostPorts(network.Policy)
	if len(named)+len(network.Publish) == 0 && !network.AllowLocalBinding {
		return nil, listen, nil
	}
	reserved, err := servePorts(stateDir)
	if err != nil {
		return nil, listen, fmt.Errorf("cannot keep serve's port from the command: %w", err)
	}
	listen = sandbox.Listen{Any: network.AllowLocalBinding, Never: reserved}
	for _, port := range network.Publish {
		if slices.Contains(reserved, port.Sandbox) {
			return nil, listen, fmt.Errorf("cannot publish port %d: it belongs to egressbox serve", port.Sandbox)
		}
		// The command may call its own server, so nobody else's may be there.
		if err := checkFree(port.Sandbox); err != nil {
			return nil, listen, fmt.Errorf("cannot publish port %d, which on macOS is the host's own too: %w; stop what listens there, or choose another", port.Sandbox, err)
		}
		listen.Ports = append(listen.Ports, port.Sandbox)
		reach = append(reach, bridge.PortRange{First: port.Sandbox, Last: port.Sandbox})
	}
	localhost, err := policy.ParseHost("localhost")
	if err != nil {
		return nil, listen, err
	}
	rules, seen := policy.Compile(network.Policy), map[uint16]bool{}
	for _, ports := range named {
		for number := int(ports.First); number <= int(ports.Last); number++ {
			port := uint16(number)
			if !seen[port] && !slices.Contains(reserved, port) && rules.Check(policy.Target{Host: localhost, Port: port}).Allows() {
				reach = append(reach, bridge.PortRange{First: port, Last: port})
			}
			seen[port] = true
		}
	}
	return reach, listen, nil
}

// checkFree connects, since macOS lets a second program bind a port on a narrower address.
func checkFree(port uint16) error {
	for _, host := range []string{"127.0.0.1", "::1"} {
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(int(port))), time.Second); err == nil {
			conn.Close()
			return errors.New("it is in use")
		}
	}
	return nil
}
