package policy

import (
	"errors"
	"net"
	"strconv"
	"strings"
)

// A Target is where a connection goes. Port 0 stands for a look-up of the name.
type Target struct {
	Host Host
	Port uint16
}

// ParseTarget reads HOST or HOST:PORT, with an IPv6 address in brackets.
func ParseTarget(text string, defaultPort uint16) (Target, error) {
	hostText, portText, hasPort := cutPort(text)
	host, err := ParseHost(hostText)
	if err != nil {
		return Target{}, err
	}
	target := Target{Host: host, Port: defaultPort}
	if hasPort {
		if target.Port, err = parsePort(portText); err != nil {
			return Target{}, err
		}
	}
	return target, nil
}

// cutPort splits off a port. Several colons outside brackets are an IPv6 address.
func cutPort(text string) (host, port string, found bool) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 || strings.Contains(text[:colon], ":") && text[colon-1] != ']' {
		return text, "", false
	}
	return text[:colon], text[colon+1:], true
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

// ports returns the port, or every port for a look-up.
func (t Target) ports() portRange {
	if t.Port == 0 {
		return allPorts
	}
	return portRange{t.Port, t.Port}
}

// String returns HOST:PORT, or the host alone for a look-up.
func (t Target) String() string {
	if t.Port == 0 {
		return t.Host.String()
	}
	return net.JoinHostPort(t.Host.String(), strconv.Itoa(int(t.Port)))
}
