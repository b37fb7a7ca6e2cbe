package egress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/daemon/runlink"
	"github.com/egressbox/egressbox/internal/fsutil"
)

const (
	announcementName    = "proxy.json"
	announcementVersion = 1
)

type announcement struct {
	Version int    `json:"v"`
	Port    uint16 `json:"port"`
}

// AnnounceProxy tells this user's runs the port of serve's shared proxy, or with
// 0 that it has none. Through that port a sandbox would get another's rules.
func AnnounceProxy(stateDir string, port uint16) error {
	path := filepath.Join(stateDir, announcementName)
	if port == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	content, err := json.Marshal(announcement{Version: announcementVersion, Port: port})
	if err != nil {
		return err
	}
	return fsutil.WriteAtomic(path, content, 0o600)
}

// ServePorts returns the ports of the API and the shared proxy, as they are now:
// none while serve is down. After an error, any port may be one of them.
func ServePorts(stateDir string) ([]uint16, error) {
	api, err := runlink.ServeAddress(stateDir)
	if errors.Is(err, runlink.ErrNoServe) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	path := filepath.Join(stateDir, announcementName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return []uint16{api.Port()}, nil
	} else if err != nil {
		return nil, err
	}
	var shared announcement
	if json.Unmarshal(content, &shared) != nil || shared.Version != announcementVersion || shared.Port == 0 {
		return nil, fmt.Errorf("%s is damaged or from another version; restart egressbox serve", path)
	}
	return []uint16{api.Port(), shared.Port}, nil
}

// isAnnounced reports whether port is, or may be, one of [ServePorts].
func isAnnounced(stateDir string, port uint16) bool {
	ports, err := ServePorts(stateDir)
	return err != nil || slices.Contains(ports, port)
}
