package sandbox

import (
	_ "embed" // for the fixed part of the profile
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/bridge"
)

const (
	// maxProfilePorts is there because Seatbelt has no ranges: each port is a rule.
	maxProfilePorts = 1024
	// maxProfileBytes leaves the command half of the 1 MiB that macOS gives arguments and variables.
	maxProfileBytes = 512 << 10
	// typeIntoTerminal is macOS's TIOCSTI. With that name, a profile does not compile on 14.2 and earlier.
	typeIntoTerminal uint32 = 0x80017472
)

// baseProfile opens less than those of srt 0.0.78 and Codex 0.177.4. One or both open these, and it does not:
//   - ocspd and networkd, which make requests outside the proxy, and the Keychain;
//   - preferences, which hold other programs' settings, past the file rules;
//   - Launch Services, which starts programs outside;
//   - logs, notifications, analytics, sound and fonts, which are channels to the host;
//   - dirhelper, which leads programs to the closed /var/folders;
//   - process lists and boot arguments, task ports, IOSurface, and IOKit's properties with their serial numbers;
//   - kernel control sockets, the DTrace helper, fsctl, guarded files and app sandbox extensions, which no known tool needs;
//   - UDP on the proxy's port, which another program may hold.
//
// Unlike srt's, it opens configd and the DNS settings for Node, kern.sysv.semmns for Python, and kern.grade_cputype for Java.
//
//go:embed seatbelt_base.sb
var baseProfile string

// surroundings are what a profile needs beside the plan.
type surroundings struct {
	proxyPort uint16
	hostPorts []bridge.PortRange
	terminal  string // the path of the command's pty, if it has one
}

// A profile is in Seatbelt's language. Every path and pattern is a parameter,
// so its text holds nothing that a user or a repository chose.
//
// Among the rules for one operation the last match wins, but a rule for a
// single operation comes before those for its whole family, wherever it stands.
type profile struct {
	text   strings.Builder
	values []string
	names  map[string]string // by value
}

func renderProfile(plan Plan, around surroundings) (*profile, error) {
	p := &profile{names: map[string]string{}}
	p.text.WriteString(baseProfile)
	if around.terminal != "" {
		p.heading("The command's terminal")
		p.rule("allow file-read* file-write*", p.filter("literal", around.terminal))
	}
	if err := p.addFiles(plan); err != nil {
		return nil, err
	}
	if err := p.addPorts(plan.Listen, around); err != nil {
		return nil, err
	}
	if plan.TrustService {
		p.heading("The system verifies certificates")
		p.rule("allow mach-lookup", `(global-name "com.apple.trustd.agent")`)
	}
	if plan.FileEvents {
		p.heading("The system reports changes to files")
		p.rule("allow mach-lookup", `(global-name "com.apple.FSEvents")`)
	}
	p.heading("Whatever is granted: no look-ups, which carry data out, and no typing into a terminal")
	p.rule("deny network-outbound", `(remote unix-socket (path-literal "/private/var/run/mDNSResponder"))`)
	p.rule("deny file-ioctl", fmt.Sprintf("(ioctl-command %d)", typeIntoTerminal))
	if size := len(strings.Join(p.arguments(), " ")); size > maxProfileBytes {
		return nil, fmt.Errorf("the profile takes %d bytes, and %d is the most; name whole folders instead of many files", size, maxProfileBytes)
	}
	return p, nil
}

// arguments are for sandbox-exec.
func (p *profile) arguments() []string {
	arguments := []string{"-p", p.text.String()}
	for _, value := range p.values {
		arguments = append(arguments, "-D"+p.names[value]+"="+value)
	}
	return arguments
}

func (p *profile) heading(text string) { p.text.WriteString("\n; " + text + "\n") }

// rule writes nothing without a filter, since such a rule would match everything.
func (p *profile) rule(head string, filters ...string) {
	switch len(filters) {
	case 0:
	case 1:
		fmt.Fprintf(&p.text, "(%s %s)\n", head, filters[0])
	default:
		fmt.Fprintf(&p.text, "(%s\n  %s)\n", head, strings.Join(filters, "\n  "))
	}
}

func (p *profile) filter(kind, value string) string {
	name, known := p.names[value]
	if !known {
		name = "P" + strconv.Itoa(len(p.values))
		p.names[value], p.values = name, append(p.values, value)
	}
	return fmt.Sprintf("(%s (param %q))", kind, name)
}

func (p *profile) addPorts(listen Listen, around surroundings) error {
	reachable := []uint16{around.proxyPort}
	for _, ports := range around.hostPorts {
		for port := int(ports.First); port <= int(ports.Last); port++ {
			if reachable = append(reachable, uint16(port)); len(reachable)-1 > maxProfilePorts {
				return fmt.Errorf("more than %d localhost ports are allowed; narrow the ranges", maxProfilePorts)
			}
		}
	}
	// A "local" filter on network-outbound would open every destination.
	p.heading("This run's proxy, and the allowed ports of localhost")
	p.rule("allow network-outbound", portFilters("remote", "localhost", reachable)...)

	listening := portFilters("local", "localhost", listen.Ports)
	if listen.Any {
		listening = []string{`(local tcp "localhost:*")`}
	}
	if len(listening) > 0 {
		p.heading("Servers")
		p.rule("allow network-bind network-inbound", listening...)
		p.rule("deny network-bind network-inbound", portFilters("local", "*", append([]uint16{around.proxyPort}, listen.Never...))...)
	}
	return nil
}

func portFilters(end, host string, ports []uint16) (filters []string) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		if port != 0 { // Seatbelt may read it as any port
			filters = append(filters, fmt.Sprintf(`(%s tcp "%s:%d")`, end, host, port))
		}
	}
	return filters
}
