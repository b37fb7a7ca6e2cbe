package sandbox

import (
	"net"
	"os"
	"syscall"

	"github.com/egressbox/egressbox/bridge"
)

// A launcher is a back end's first process, with the host's ends of its sockets.
type launcher struct {
	*process
	bridge, folders *net.UnixConn
}

// spawnLauncher passes the extra files on from executableFD.
func spawnLauncher(argv []string, attributes *syscall.SysProcAttr, extra ...*os.File) (*launcher, error) {
	folders, initFolders, err := bridge.Pair()
	if err != nil {
		return nil, err
	}
	defer initFolders.Close()
	hostEnd, initEnd, err := bridge.Pair()
	if err != nil {
		folders.Close()
		return nil, err
	}
	defer initEnd.Close()
	p, err := spawn(argv, attributes, append([]*os.File{initEnd, initFolders}, extra...)...)
	if err != nil {
		folders.Close()
		hostEnd.Close()
		return nil, err
	}
	return &launcher{p, hostEnd, folders}, nil
}

// discard ends a launcher whose init has been told nothing.
func (l *launcher) discard() {
	l.bridge.Close()
	l.folders.Close()
	l.killLauncher()
	<-l.ended.Done()
	l.closeFiles()
}
