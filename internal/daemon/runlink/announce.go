package runlink

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// DefaultAddress is where serve listens unless told otherwise.
const DefaultAddress = "127.0.0.1:7391"

const (
	lockName         = "serve.lock" // held for as long as serve lives
	announcementName = "serve.json"
	// An older serve announces its shared proxy in a file of its own.
	legacyProxyName = "proxy.json"
)

// An older run knows only versionAPI, and would overlook a proxy's port in it.
// With any other version, it takes every port for one of serve's.
const (
	versionAPI       = 1
	versionWithProxy = 2
)

// ErrNoServe says that this user's serve is not running.
var ErrNoServe = errors.New("serve is not running; start it with: egressbox serve")

type announcement struct {
	Version   int            `json:"v"`
	Address   netip.AddrPort `json:"address"`
	ProxyPort uint16         `json:"proxyPort,omitempty"`
}

// Announce tells runs and clients where the API is, and the port of the shared
// proxy, or with 0 that there is none. It must come before listening there, so
// that no run can reach a port of which it has not been told.
func (h *Hub) Announce(address netip.AddrPort, proxyPort uint16) error {
	announced := announcement{Version: versionAPI, Address: address, ProxyPort: proxyPort}
	if proxyPort != 0 {
		announced.Version = versionWithProxy
	}
	content, err := json.Marshal(announced)
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(filepath.Join(h.stateDir, announcementName), content, 0o600)
}

// ServeAddress returns where the API listens now, or [ErrNoServe].
func ServeAddress(stateDir string) (netip.AddrPort, error) {
	announced, err := readAnnouncement(stateDir)
	return announced.Address, err
}

// ServePorts returns the ports of the API and the shared proxy, as they are now:
// none while serve is down. After an error, any port may be one of them.
func ServePorts(stateDir string) ([]uint16, error) {
	announced, err := readAnnouncement(stateDir)
	if err == nil && announced.Version == versionAPI {
		announced.ProxyPort, err = readLegacyProxyPort(stateDir)
	}
	switch {
	case errors.Is(err, ErrNoServe):
		return nil, nil
	case err != nil:
		return nil, err
	case announced.ProxyPort == 0:
		return []uint16{announced.Address.Port()}, nil
	}
	return []uint16{announced.Address.Port(), announced.ProxyPort}, nil
}

func readAnnouncement(stateDir string) (announcement, error) {
	path := filepath.Join(stateDir, announcementName)
	content, err := os.ReadFile(path)
	// No serve of this user's can be in a folder that the user cannot enter.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return announcement{}, ErrNoServe
	} else if err != nil {
		return announcement{}, err
	}
	// A serve that was killed leaves the file, and its port may be anybody's by now.
	lock := flock.New(filepath.Join(stateDir, lockName))
	defer lock.Close()
	if free, err := lock.TryRLock(); err != nil {
		return announcement{}, err
	} else if free {
		return announcement{}, ErrNoServe
	}
	var announced announcement
	err = json.Unmarshal(content, &announced)
	known := announced.Version == versionAPI || announced.Version == versionWithProxy && announced.ProxyPort != 0
	if err != nil || !known || !announced.Address.IsValid() {
		return announcement{}, errDamaged(path)
	}
	return announced, nil
}

// readLegacyProxyPort can trust the file, since every serve removes a stale one as it starts.
func readLegacyProxyPort(stateDir string) (uint16, error) {
	path := filepath.Join(stateDir, legacyProxyName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	var legacy struct {
		Version int    `json:"v"`
		Port    uint16 `json:"port"`
	}
	if json.Unmarshal(content, &legacy) != nil || legacy.Version != 1 || legacy.Port == 0 {
		return 0, errDamaged(path)
	}
	return legacy.Port, nil
}

func errDamaged(path string) error {
	return fmt.Errorf("%s is damaged or from another version; restart egressbox serve", path)
}

// IsServePort returns a test of whether a port is, or may be, one of [ServePorts].
func IsServePort(stateDir string) func(port uint16) bool {
	return func(port uint16) bool {
		ports, err := ServePorts(stateDir)
		return err != nil || slices.Contains(ports, port)
	}
}
