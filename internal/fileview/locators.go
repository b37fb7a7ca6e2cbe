package fileview

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
)

const runtimeDirVariable = "XDG_RUNTIME_DIR"

// sessionVariables tell a program that it runs in a session of the host's, so they go in only with their sockets.
var sessionVariables = [...]string{"DBUS_SESSION_BUS_ADDRESS", "TMUX", "TMUX_PANE", "STY"}

// addLocators finds the variables that lead to a granted socket, or name a granted path. Those are
// passed even if they look secret, or only a minimal set is inherited: they say no more than the grant.
func (b *builder) addLocators() {
	if len(b.asked) == 0 {
		return
	}
	b.locators = map[string]bool{}
	for _, pair := range b.in.Environ {
		name, value, _ := strings.Cut(pair, "=")
		for _, path := range b.placesOf(name, value) {
			if !filepath.IsAbs(path) {
				continue
			}
			p := b.files.Resolve(path)
			isGrant := path == value && b.visible(p.Path) && slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return rule.Path == p.Path })
			if (isGrant || b.socketGranted(path)) && b.trust.PlantedLink(p) == "" {
				b.locators[name] = true
				b.keepLinks(p)
			}
		}
	}
	b.locators["TMUX_PANE"] = b.locators["TMUX"]
	if folder := b.getenv(runtimeDirVariable); filepath.IsAbs(folder) {
		// Wayland, PipeWire, PulseAudio, D-Bus and podman look for their sockets there.
		p := b.files.Resolve(folder)
		if slices.ContainsFunc(b.asked, func(rule access.Rule) bool { return fsutil.Within(rule.Path, p.Path) && b.visible(rule.Path) }) && b.trust.PlantedLink(p) == "" {
			b.locators[runtimeDirVariable] = true
			b.keepLinks(p)
		}
	}
	if cookie := b.files.Resolve(b.xCookie()); b.locators["DISPLAY"] && cookie.IsFile() {
		if b.locators["XAUTHORITY"] = b.visible(cookie.Path); !b.visible(cookie.Path) {
			b.notice("the X server's socket is granted, but not its cookie; if the server refuses the command, add --read %s", shellWord(b.xCookie()))
		}
	}
}

// placesOf returns the paths that a variable may lead to.
func (b *builder) placesOf(name, value string) (paths []string) {
	switch name {
	case "DISPLAY":
		if number, isLocal := strings.CutPrefix(strings.TrimPrefix(value, "unix"), ":"); isLocal {
			number, _, _ = strings.Cut(number, ".")
			return []string{"/tmp/.X11-unix/X" + number}
		}
	case "WAYLAND_DISPLAY":
		if !filepath.IsAbs(value) {
			return []string{filepath.Join(b.getenv(runtimeDirVariable), value)}
		}
	case "TMUX":
		socket, _, _ := strings.Cut(value, ",")
		return []string{socket}
	case "STY":
		return []string{filepath.Join(b.getenv("SCREENDIR"), value), filepath.Join("/run/screen/S-"+b.getenv("USER"), value), filepath.Join(b.home, ".screen", value)}
	case "DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS", "AT_SPI_BUS_ADDRESS":
		for _, field := range strings.FieldsFunc(value, func(r rune) bool { return r == ';' || r == ',' }) {
			if path, found := strings.CutPrefix(strings.TrimPrefix(field, "unix:"), "path="); found {
				paths = append(paths, path)
			}
		}
		return paths
	}
	if address, found := strings.CutPrefix(value, "unix:"); found { // as DOCKER_HOST and PULSE_SERVER
		return []string{filepath.Clean(address)}
	}
	if strings.Contains(value, ":") { // a list
		return nil
	}
	return []string{value}
}

func (b *builder) socketGranted(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	p := b.files.Resolve(path)
	return p.Exists() && p.Info.Mode()&fs.ModeSocket != 0 && b.visible(p.Path) &&
		(b.in.Settings.Network.AllowAllUnixSockets || slices.ContainsFunc(b.Plan.Sockets, func(granted string) bool { return fsutil.Within(p.Path, granted) }))
}

func (b *builder) xCookie() string {
	return cmp.Or(b.getenv("XAUTHORITY"), filepath.Join(b.dirs.Home, ".Xauthority"))
}

// hostname is the machine's own if X's cookie is granted, since a client finds its entry there by that name.
func (b *builder) hostname() string {
	files := b.in.Settings.Filesystem
	holdsCookie := func(grant config.Path) bool {
		return fsutil.Within(b.files.Resolve(b.xCookie()).Path, b.files.Resolve(grant.Path).Path)
	}
	if b.getenv("DISPLAY") != "" && filepath.IsAbs(b.xCookie()) && slices.ContainsFunc(slices.Concat(files.AllowRead, files.AllowWrite), holdsCookie) {
		if own, err := os.Hostname(); err == nil && own != "" {
			return own
		}
	}
	return Hostname
}
