package runlink

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	lockName    = "serve.lock" // held for as long as serve lives
	addressName = "serve.json"
)

// ErrNoServe says that this user's serve is not running.
var ErrNoServe = errors.New("serve is not running; start it with: egressbox serve")

type announcement struct {
	Version int            `json:"v"`
	Address netip.AddrPort `json:"address"`
}

// Announce tells runs and clients where the API is. It must come before
// listening there, so that no run can reach a port of which it has not been told.
func (h *Hub) Announce(address netip.AddrPort) error {
	content, err := json.Marshal(announcement{Version: formatVersion, Address: address})
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(filepath.Join(h.stateDir, addressName), content, 0o600)
}

// ServeAddress returns where the API listens now, or [ErrNoServe].
func ServeAddress(stateDir string) (netip.AddrPort, error) {
	path := filepath.Join(stateDir, addressName)
	content, err := os.ReadFile(path)
	// No serve of this user's can be in a folder that the user cannot enter.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return netip.AddrPort{}, ErrNoServe
	} else if err != nil {
		return netip.AddrPort{}, err
	}
	// A serve that was killed leaves the file, and its port may be anybody's by now.
	lock := flock.New(filepath.Join(stateDir, lockName))
	defer lock.Close()
	if free, err := lock.TryRLock(); err != nil {
		return netip.AddrPort{}, err
	} else if free {
		return netip.AddrPort{}, ErrNoServe
	}
	var announced announcement
	if json.Unmarshal(content, &announced) != nil || announced.Version != formatVersion || !announced.Address.IsValid() {
		return netip.AddrPort{}, fmt.Errorf("%s is damaged or from another version; restart egressbox serve", path)
	}
	return announced.Address, nil
}
