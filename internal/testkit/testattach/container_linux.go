package testattach

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// Bridge is the device to which [Container.Plug] connects clients.
const Bridge = "br0"

// quickLinks makes a new link's IPv6 addresses usable at once.
const quickLinks = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"

const forwarding = "echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding"

// A Container is a network, a mount and a UTS namespace, held by a process that has no
// capabilities. That of an ordinary user also has a user namespace.
type Container struct {
	Holder *testnet.Process
	// IPv4 and IPv6 are those of eth0, once it has that. GatewayIPv4 and GatewayIPv6 are its router's.
	IPv4, IPv6, GatewayIPv4, GatewayIPv6 netip.Addr

	t          *testing.T
	user, root *testnet.User
	resolvConf string
	bridged    subnet
	plugged    byte
}

// NewContainer returns one with only loopback.
func NewContainer(t *testing.T, u *testnet.User) *Container {
	t.Helper()
	testneed.Program(t, "ip", "iproute2")
	testneed.Program(t, "setpriv", "util-linux")
	c := &Container{t: t, user: u, root: testnet.NewUser(t, testnet.Root), resolvConf: fmt.Sprint("~/resolv.conf.", made.Add(1))}
	args := []string{"--net", "--mount", "--uts"}
	if u.Account != testnet.Root {
		args = append(args, "--map-root-user")
	}
	c.Holder = u.Launch(u.Command("unshare", append(args, "sh", "-ec", quickLinks+`
		mount --bind "$0" /etc/resolv.conf; hostname localhost; ip link set lo up
		exec setpriv --bounding-set=-all sh -c 'echo ready; exec sleep infinity'`, c.SetResolvConf("nameserver "+testnet.ResolverIPv4.String()))...))
	c.Holder.WaitFor("ready")
	return c
}

// SetResolvConf replaces the container's /etc/resolv.conf, and returns that file's path outside.
func (c *Container) SetResolvConf(content string) string {
	return c.user.WriteFile(c.resolvConf, content)
}

// PID is the holder's.
func (c *Container) PID() string { return strconv.Itoa(c.Holder.Pid) }

// CommandWith returns a command that runs inside as uid 0, with capabilities such as ",+net_admin".
func (c *Container) CommandWith(capabilities, program string, args ...string) *exec.Cmd {
	enter := []string{"--target", c.PID(), "--net", "--mount", "--uts", "--wd"}
	if c.user.Account != testnet.Root {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	return c.user.Command("nsenter", slices.Concat(enter, []string{"setpriv", "--bounding-set=-all" + capabilities, program}, args)...)
}

// Command returns a command that runs inside with no capabilities.
func (c *Container) Command(program string, args ...string) *exec.Cmd {
	return c.CommandWith("", program, args...)
}

// Start starts a script inside, with no capabilities.
func (c *Container) Start(script string) *testnet.Process {
	c.t.Helper()
	return c.user.Launch(c.Command("sh", "-c", script))
}

// Sh runs a script inside, with no capabilities.
func (c *Container) Sh(script string) testnet.Result {
	c.t.Helper()
	return c.Start(script).Wait()
}

// Admin runs a script in the container's network with every right, as its engine would.
func (c *Container) Admin(script string) string {
	c.t.Helper()
	return c.root.Exec("nsenter", "--target", c.PID(), "--net", "sh", "-ec", script).WantStatus(0).Stdout
}

var (
	made       atomic.Int32
	routerOnce sync.Once
)

// A subnet is the number of a /24 in 10.0.0.0/8, and of a /64 in fd00::/48.
type subnet int32

func (s subnet) addresses(host byte) (v4, v6 netip.Addr) {
	return netip.AddrFrom4([4]byte{10, byte(s >> 8), byte(s), host}), netip.MustParseAddr(fmt.Sprintf("fd00:0:0:%x::%x", int32(s), host))
}

// assign returns the commands that give a device its addresses.
func (s subnet) assign(device string, host byte) string {
	v4, v6 := s.addresses(host)
	return fmt.Sprintf("ip address add %s/24 dev %s; ip address add %s/64 dev %[2]s nodad; ip link set %[2]s up\n", v4, device, v6)
}

// join configures eth0.
func (c *Container) join(s subnet, host byte) {
	c.t.Helper()
	c.IPv4, c.IPv6 = s.addresses(host)
	c.GatewayIPv4, c.GatewayIPv6 = s.addresses(1)
	c.Admin(s.assign("eth0", host) + fmt.Sprintf("ip route add default via %s; ip route add default via %s", c.GatewayIPv4, c.GatewayIPv6))
}

// Connect gives the container a way to the far side, through the test's own namespace. So what no rule stops arrives.
func (c *Container) Connect() *Container {
	c.t.Helper()
	routerOnce.Do(func() {
		c.root.Exec("sh", "-ec", quickLinks+"; "+forwarding).WantStatus(0)
		testnet.OnFarSide(c.t, func() error {
			return c.root.Command("sh", "-ec", fmt.Sprintf("ip route add 10.0.0.0/8 via %s; ip route add fd00::/48 via %s", testnet.NearIPv4, testnet.NearIPv6)).Run()
		})
	})
	s := subnet(made.Add(1))
	device := fmt.Sprint("veth", s)
	c.root.Exec("sh", "-ec", fmt.Sprintf("ip link add %s type veth peer name eth0 netns %s\n", device, c.PID())+s.assign(device, 1)).WantStatus(0)
	c.join(s, 2)
	return c
}

// Plug returns a new container on a bridge, for which this connected one is the router.
func (c *Container) Plug() *Container {
	c.t.Helper()
	if c.bridged == 0 {
		c.bridged, c.plugged = subnet(made.Add(1)), 1
		// A bridge with no address of its own takes that of each new port in turn.
		c.Admin(forwarding + "; ip link add " + Bridge + " address 02:00:00:00:01:01 type bridge mcast_snooping 0\n" + c.bridged.assign(Bridge, 1))
		v4, v6 := c.bridged.addresses(0)
		c.root.Exec("sh", "-ec", fmt.Sprintf("ip route add %s/24 via %s; ip route add %s/64 via %s", v4, c.IPv4, v6, c.IPv6)).WantStatus(0)
	}
	c.plugged++
	client := NewContainer(c.t, c.user)
	c.Admin(fmt.Sprintf("ip link add port%d type veth peer name eth0 netns %s; ip link set port%[1]d master %[3]s up", c.plugged, client.PID(), Bridge))
	client.join(c.bridged, c.plugged)
	return client
}
