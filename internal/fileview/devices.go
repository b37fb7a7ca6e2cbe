package fileview

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/fileview/access"
	"github.com/egressbox/egressbox/internal/fsutil"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

const (
	deviceRule = "allowDevices"
	// maxDeviceDepth reaches /dev/bus/usb/001/002 from /dev/bus.
	maxDeviceDepth = 3
)

// ownDevices are in every sandbox.
var ownDevices = [...]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"}

// deviceCatalogues are where libdrm, CUDA and libusb look a node up. The rest of /sys holds firmware and the kernel's traces.
var deviceCatalogues = [...]string{"/sys/dev", "/sys/devices", "/sys/class", "/sys/bus", "/sys/module"}

// nvidiaControls are needed beside any one card.
var nvidiaControls = [...]string{"nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"}

// What a refused node would open.
const (
	hostDisks     = "the host's disks"
	hostMemory    = "the host's memory and kernel"
	hostTerminals = "the host's terminals and screen"
	hostInput     = "the host's keyboard and mouse"
	openNetwork   = "a network that is not filtered"
)

// A deviceKind says what comes of granting a node.
type deviceKind struct {
	// opens, if set, is what the node would give away. It is never granted.
	opens string
	// isKnown says that its driver is made for programs without privileges.
	isKnown bool
	// needsNamespace says that it serves only a command that can mount, or make a network interface.
	needsNamespace bool
}

// addDevices grants each node by itself, so that a folder shows none that was refused, or that the host adds later.
func (b *builder) addDevices() {
	for _, asked := range b.in.Settings.Filesystem.AllowDevices {
		paths := []string{asked.Path}
		if asked.IsGlob {
			paths, _ = filepath.Glob(asked.Path) // the settings have checked its form
		}
		found := false
		for _, path := range paths {
			found = b.addDevicesAt(path, asked.Source, maxDeviceDepth) || found
		}
		if !found {
			b.notice("%s %s (%s) is not granted: the host has no device there", deviceRule, asked.Path, asked.Source)
		}
	}
	if len(b.devices) > 0 && b.runDir == nil {
		for _, folder := range deviceCatalogues {
			b.grantImplicit("list of devices", b.files.Resolve(folder))
		}
	}
}

// addDevicesAt reports whether there is any node at or below a path, granted or not.
func (b *builder) addDevicesAt(path string, source config.Source, depth int) (found bool) {
	p := b.files.Resolve(path)
	switch {
	case !p.Exists() || !fsutil.Within(filepath.Dir(p.Path), "/dev"):
	case b.trust.PlantedLink(p) != "":
		b.noteUnusable(deviceRule, config.Path{Path: path, Source: source}, p)
		return true
	case p.Info.Mode()&fs.ModeDevice != 0:
		b.addDevice(p, source)
		return true
	case p.IsFolder() && depth > 0:
		entries, _ := os.ReadDir(p.Path) // one that cannot be listed has nothing to give
		for _, entry := range entries {
			found = b.addDevicesAt(filepath.Join(path, entry.Name()), source, depth-1) || found
		}
	}
	return found
}

func (b *builder) addDevice(p hosttrust.Resolved, source config.Source) {
	if slices.Contains(ownDevices[:], p.Path) {
		return
	}
	rule := access.Rule{Path: p.Path, Effect: access.Grant, Level: access.Write, Name: deviceRule, Source: source}
	kind := kindOfDevice(p.Path, p.Info)
	if kind.opens != "" {
		b.notice("%s is not granted: it would open %s to the command", rule, kind.opens)
		return
	}
	b.keepLinks(p)
	for _, l := range p.Links {
		// /dev/fd and its kin lead through /proc, and the sandbox has its own.
		b.devices[l.Path] = !slices.ContainsFunc(p.Links, func(l hosttrust.Link) bool { return fsutil.Within(l.Path, "/proc") })
	}
	if b.devices[p.Path] {
		return
	}
	b.devices[p.Path] = true
	b.Rules.Add(rule)
	b.asked = append(b.asked, rule)
	switch {
	case !fsutil.CanRead(p.Path):
		b.notice("%s cannot be opened, on the host either; join the group that `ls -l` shows for it, and log in again", rule)
	case !kind.isKnown:
		b.notice("%s gives the command all that its driver can do, which may reach past the sandbox", rule)
	case kind.needsNamespace && !b.in.Settings.Isolation.AllowNestedNamespaces:
		b.notice("%s is of use only in a namespace of the command's own; set isolation.allowNestedNamespaces, and start it with `unshare -Urm`, or -Urn for a network", rule)
	}
	if folder, name := filepath.Split(p.Path); strings.TrimRight(name, "0123456789") == "nvidia" {
		for _, control := range nvidiaControls {
			b.addDevicesAt(folder+control, source, 0)
		}
	}
}
