package egress

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/egressbox/egressbox/internal/atomicfile"
	"github.com/egressbox/egressbox/internal/link"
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
	return atomicfile.Write(path, content, 0o600)
}

// isAnnounced reports whether port is, or may be, the API's or the shared proxy's now.
func isAnnounced(stateDir string, port uint16) bool {
	api, err := link.ServeAddress(stateDir)
	if errors.Is(err, link.ErrNoServe) {
		return false
	}
	if err != nil || api.Port() == port {
		return true
	}
	content, err := os.ReadFile(filepath.Join(stateDir, announcementName))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	var shared announcement
	return err != nil || json.Unmarshal(content, &shared) != nil || shared.Version != announcementVersion || shared.Port == port
}
