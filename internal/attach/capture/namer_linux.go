package capture

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/netsetup"
	"github.com/egressbox/egressbox/internal/procscan"
	"github.com/egressbox/egressbox/policy"
)

// Namer finds those of the namespace's programs that our /proc shows. It is nil for a
// gateway, whose clients' sockets are elsewhere. Call it once.
func (n *Network) Namer() *procscan.Namer {
	var namespace unix.Stat_t
	if n.target.Interface != "" || unix.Fstat(int(n.namespace.Fd()), &namespace) != nil {
		return nil
	}
	var err error
	if n.proc, err = os.OpenRoot("/proc"); err != nil {
		return nil
	}
	return procscan.NewNamer(n.proc, fmt.Sprintf("net:[%d]", namespace.Ino), n.socketInode)
}

func (n *Network) socketInode(from policy.Origin) (uint64, error) {
	n.diagnosticsMu.Lock()
	defer n.diagnosticsMu.Unlock()
	diagnostics := netsetup.Netlink(n.sockets[roleDiagnostics])
	inode, err := diagnostics.SocketInode(from.Client, from.Server, from.Datagram)
	if err != nil && from.Server.Addr().IsLoopback() {
		// NAT hides which resolver a look-up was sent to.
		return diagnostics.SocketInodeAt(from.Client, from.Datagram)
	}
	return inode, err
}
