package capture

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
)

// A Network is a target that this process alone holds.
type Network struct {
	// Warnings say what could not be checked.
	Warnings []string

	target    Target
	namespace *os.File
	process   int // a pidfd, or -1
	sockets   socketSet
	table     *nftables.Table
	chains    []chain

	proc *os.Root // set by Namer

	netfilterMu, diagnosticsMu sync.Mutex
}

const rightsAdvice = "run it as root, give the container NET_ADMIN, or for a rootless container run it as the user who started that"

// Open changes nothing that outlasts [Network.Close].
func Open(target Target) (*Network, error) {
	n, err := reach(target)
	if err != nil {
		return nil, err
	}
	if err := n.lock(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// IsFiltering reports whether a process holds the network, and its rules are in force.
func IsFiltering(target Target) (bool, error) {
	n, err := reach(target)
	if err != nil {
		return false, err
	}
	defer n.Close()
	return n.hasTable() && n.hasTableNamed(n.table.Name+heldSuffix), nil
}

// reach returns a network whose tables we may read and change.
func reach(target Target) (_ *Network, err error) {
	n := &Network{target: target, process: -1, sockets: noSockets(), table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "egressbox"}}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if target.Interface != "" {
		n.table.Name += "-" + target.Interface
	}
	if err := n.openNamespace(); err != nil {
		return nil, err
	}
	if n.isOwn() {
		n.sockets, err = makeSockets()
	} else {
		n.sockets, err = makeSocketsIn(n.namespace)
	}
	if err != nil {
		return nil, err
	}
	switch err := n.netfilter([]netlink.Message{nftMessage(unix.NFT_MSG_GETGEN, 0)}, nil); {
	case errors.Is(err, unix.EPERM):
		return nil, errors.New("there is no right to change this network (NET_ADMIN); " + rightsAdvice)
	case err != nil:
		return nil, fmt.Errorf("cannot use nftables (kernel module nf_tables): %w", err)
	}
	return n, nil
}

func (n *Network) isOwn() bool { return n.target.Self || n.target.Interface != "" }

func (n *Network) openNamespace() (err error) {
	const own = "/proc/self/ns/net"
	path := own
	switch {
	case n.target.Netns != "":
		path = n.target.Netns
	case !n.isOwn():
		if n.process, err = unix.PidfdOpen(n.target.PID, 0); err != nil {
			return fmt.Errorf("cannot find the process %d: %w", n.target.PID, err)
		}
		path = "/proc/" + strconv.Itoa(n.target.PID) + "/ns/net"
	}
	if n.namespace, err = os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; %s", err, rightsAdvice)
	} else if err != nil {
		return err
	}
	if kind, _ := unix.IoctlRetInt(int(n.namespace.Fd()), unix.NS_GET_NSTYPE); kind != unix.CLONE_NEWNET {
		return fmt.Errorf("%s is not a network namespace; give one such as /run/netns/NAME", path)
	}
	if !n.isOwn() && n.isAt(own) {
		return fmt.Errorf("%s is egressbox's own network, as for a container with --network host; to filter all of it, use --self", path)
	}
	return nil
}

func (n *Network) isAt(path string) bool {
	held, _ := n.namespace.Stat()
	found, _ := os.Stat(path)
	return os.SameFile(held, found)
}

func (n *Network) netfilter(messages []netlink.Message, found func([]byte)) error {
	n.netfilterMu.Lock()
	defer n.netfilterMu.Unlock()
	return netsetup.Netlink(n.sockets[roleNetfilter]).Exchange(messages, found)
}

func (n *Network) commit(build func(*nftables.Conn) error) error {
	batch, err := netsetup.Batch(build)
	if err != nil {
		return err
	}
	return n.netfilter(batch, nil)
}

func nftMessage(kind int, flags netlink.HeaderFlags, attributes ...netlink.Attribute) netlink.Message {
	data, _ := netlink.MarshalAttributes(attributes) // ours are short
	header := netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | kind), Flags: flags}
	return netlink.Message{Header: header, Data: append([]byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, data...)}
}

const heldSuffix = ".held"

// lock makes a table that the kernel removes with our socket. Unlike a port, no client can take it first.
func (n *Network) lock() error {
	batch, err := netsetup.Batch(func(builder *nftables.Conn) error {
		builder.AddTable(&nftables.Table{Family: n.table.Family, Name: n.table.Name + heldSuffix})
		return nil
	})
	if err != nil {
		return err
	}
	// The library knows no flag for an owner. Of two attributes the kernel takes the last.
	const ownedFlag = 2
	owned, _ := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.NFTA_TABLE_FLAGS, Data: []byte{0, 0, 0, ownedFlag}}})
	batch[1].Data = append(batch[1].Data, owned...)
	switch err := n.netfilter(batch, nil); {
	case errors.Is(err, unix.EPERM):
		return errors.New("another egressbox attach is filtering this network; end that one first")
	case err != nil:
		return fmt.Errorf("cannot add an nftables table with an owner, which takes Linux 5.13: %w", err)
	}
	return nil
}

// Install puts the rules in force, in one step and in place of an earlier process's.
// Connections to hostPorts on another namespace's localhost are captured too.
func (n *Network) Install(hostPorts []PortRange) (_ *Sockets, err error) {
	routes := netsetup.Netlink(n.sockets[roleRoutes])
	found, err := survey(routes)
	if err != nil {
		return nil, fmt.Errorf("cannot list the network's interfaces and routes: %w", err)
	}
	if err := n.check(found); err != nil {
		return nil, err
	}
	sockets, ports, err := n.sockets.listen(n.target.Interface)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			sockets.Close()
		}
	}()
	wasFiltered := n.hasTable()
	commit := func(refuse refuser) (err error) {
		if n.target.Interface != "" {
			n.chains = gatewayChains(n.target.Interface, found.prefixesOf(n.target.Interface), ports, refuse)
		} else if n.chains, err = namespaceChains(n.target.Self, found.isLoopbackOnly(), hostPorts, ports, refuse); err != nil {
			return err
		}
		if err := n.commitChains(); err != nil {
			return fmt.Errorf("cannot add the nftables rules (kernel modules nf_conntrack, nft_ct, nft_chain_nat, nft_redir and nft_fib_inet): %w", err)
		}
		return nil
	}
	group, logErr := n.joinLog()
	if logErr == nil && commit(netsetup.LogDatagram(group)) != nil {
		logErr = errors.New("cannot add an nftables log rule (kernel module nft_log)")
	}
	if logErr == nil {
		sockets.Refused, n.sockets[roleLog] = netsetup.NewDatagramLog(netsetup.Netlink(n.sockets[roleLog])), -1
	} else if err := commit(nil); err != nil {
		return nil, err
	} else {
		n.Warnings = append(n.Warnings, "UDP is refused, but is neither logged nor counted: "+logErr.Error())
	}
	if n.target.Self {
		_ = n.addChains(untrackingChains()...) // without the module nft_socket, it is only slower
		if err := n.addChains(zoningChain()); err != nil {
			n.Warnings = append(n.Warnings, "some look-ups will fail under load, because this kernel has no conntrack zones: "+err.Error())
		}
	}
	if n.target.Interface == "" {
		if err = addFallbacks(routes, found, n.target.Self); err != nil && !wasFiltered {
			_, _ = n.Remove() // the first error says more
		}
	}
	return sockets, err
}

// joinLog passes over the groups that others in the namespace read.
func (n *Network) joinLog() (group uint16, err error) {
	const tries = 8
	group = uint16(crc32.ChecksumIEEE([]byte(n.table.Name)))
	for range tries {
		if err = netsetup.Netlink(n.sockets[roleLog]).JoinLog(group); !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EBUSY) {
			break
		}
		group++
	}
	return group, err
}

func (n *Network) check(found layout) (err error) {
	switch name := n.target.Interface; {
	case name != "" && len(found.prefixesOf(name)) == 0:
		return fmt.Errorf("there is no interface %q with an address; name the bridge or tap device on which this machine is the clients' gateway", name)
	case name == "lo":
		return errors.New("lo has no clients behind it; to filter this machine's own programs, use --self")
	case name == "" && !found.isLoopbackOnly() && !n.target.SkipProcessCheck:
		n.Warnings, err = checkProcesses(n.namespace, n.target.Self)
	}
	return err
}

func (n *Network) hasTable() bool { return n.hasTableNamed(n.table.Name) }

func (n *Network) hasTableNamed(name string) bool {
	return n.netfilter([]netlink.Message{nftMessage(unix.NFT_MSG_GETTABLE, 0, textAttribute(unix.NFTA_TABLE_NAME, name))}, nil) == nil
}

func textAttribute(kind uint16, text string) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: append([]byte(text), 0)}
}

// Remove takes off all that Install has ever added, and reports whether there was any.
func (n *Network) Remove() (wasFiltered bool, err error) {
	if !n.hasTable() {
		return false, nil
	}
	if n.target.Interface == "" {
		if err := removeFallbacks(netsetup.Netlink(n.sockets[roleRoutes])); err != nil {
			return true, err
		}
	}
	return true, n.commit(func(builder *nftables.Conn) error { builder.DelTable(n.table); return nil })
}

// Wait returns nil once ctx or the target has ended. If somebody removes the rules
// meanwhile, as a firewall's reload does, it puts them back and calls restored.
func (n *Network) Wait(ctx context.Context, restored func()) error {
	const interval = 250 * time.Millisecond
	for ctx.Err() == nil {
		// The kernel skips a descriptor of -1.
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(n.process), Events: unix.POLLIN}}, int(interval.Milliseconds())); ready > 0 {
			return nil
		}
		if n.target.Netns != "" && !n.isAt(n.target.Netns) {
			return nil
		}
		if n.hasEveryRule() {
			continue
		}
		if err := n.commitChains(); err != nil {
			return fmt.Errorf("the nftables rules were removed and cannot be put back, so the network is no longer filtered: %w", err)
		}
		restored()
	}
	return nil
}

func (n *Network) commitChains() error {
	batch, err := netsetup.Batch(func(builder *nftables.Conn) error { return build(builder, n.table, n.chains) })
	if err != nil {
		return err
	}
	correctZones(batch)
	return n.netfilter(batch, nil)
}

// addChains changes nothing if it fails.
func (n *Network) addChains(more ...chain) error {
	before := n.chains
	n.chains = slices.Concat(before, more)
	err := n.commitChains()
	if err != nil {
		n.chains = before
	}
	return err
}

// hasEveryRule lets an administrator add to them.
func (n *Network) hasEveryRule() bool {
	missing := 0
	for _, c := range n.chains {
		missing += len(c.rules)
	}
	request := nftMessage(unix.NFT_MSG_GETRULE, netlink.Dump, textAttribute(unix.NFTA_RULE_TABLE, n.table.Name))
	return n.netfilter([]netlink.Message{request}, func([]byte) { missing-- }) == nil && missing <= 0
}

// Close leaves the rules in force, so nothing gets out.
func (n *Network) Close() {
	n.namespace.Close()
	if n.proc != nil {
		n.proc.Close()
	}
	n.diagnosticsMu.Lock()
	defer n.diagnosticsMu.Unlock()
	n.netfilterMu.Lock()
	defer n.netfilterMu.Unlock()
	for _, fd := range slices.Concat(n.sockets[:], []int{n.process}) {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	n.sockets, n.process = noSockets(), -1
}
