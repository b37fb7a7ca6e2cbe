package importer

import (
	"fmt"
	"strings"

	"github.com/egressbox/egressbox/internal/config"
)

// fenceDenied is what fence refuses unless useDefaults is false, as whole words.
const fenceDenied = "shutdown,reboot,halt,poweroff,init 0,init 6,insmod,rmmod,modprobe,kexec,mkfs,fdisk,parted,dd," +
	"docker run --privileged,docker run -v /:/,chroot,unshare,nsenter"

func readFence(d *draft, top value) {
	d.Approvals.Policy = config.AskNever
	d.files.protected = srtProtected()
	if base := top.get("extends"); base.isSet() {
		d.withhold(toAll, base.entry().String(), "its denials are not in this file; import the whole with: fence config show --settings FILE | egressbox config import /dev/stdin")
	}
	readFenceNetwork(d, top.get("network"))
	readFenceFiles(d, top.get("filesystem"))
	readFenceCommands(d, top.get("command"))
	if ssh := top.get("ssh"); ssh.isSet() {
		d.denyHosts(entry{ssh.key, "*:22"})
		d.notef("ssh: egressbox does not judge remote commands, so port 22 is denied")
	}
	devices := top.get("devices")
	for _, e := range devices.get("allow").entries() {
		if !isGlob(e.text) && accepts(d.job, "filesystem", "allowDevices", []string{e.text}) {
			addOnce(&d.Filesystem.AllowDevices, e.text)
		} else {
			d.notef("%s: left out; it is not a path below /dev", e)
		}
	}
	if mode := devices.get("mode"); mode.text() == "host" {
		d.notef("%s: left out; name each device in filesystem.allowDevices", mode.key)
	}
	d.distrustRest(devices, toFiles)
	top.leaveOut(noEqual, "macos")
	top.leaveOut("egressbox needs no such setting", "allowPty", "forceNewSession")
	d.distrustRest(top, toAll)
}

func readFenceNetwork(d *draft, network value) {
	d.allowHostsOrAll(network.get("allowedDomains").entries()...)
	d.denyHosts(network.get("deniedDomains").entries()...)
	d.allowSockets(network.get("allowUnixSockets").entries(), network.get("allowAllUnixSockets").isTrue())
	outbound, ports := network.get("allowLocalOutbound"), network.get("allowLocalOutboundPorts")
	if outbound.isTrue() || outbound.raw == nil && network.get("allowLocalBinding").isTrue() {
		for _, port := range ports.items() {
			d.allowHosts(entry{ports.key, fmt.Sprint("localhost:", as[float64](port, "a port's number"))})
		}
		if !ports.isSet() {
			network.leaveOut("allow each port that you need, as in localhost:5432", "allowLocalOutbound")
		}
	}
	leaveOutLocalBinding(network)
	network.leaveOut("egressbox chooses its own ports", "httpProxyPort", "socksProxyPort")
	if network.get("defaultAction").oneOf("", "deny", "proxy") == "proxy" {
		network.leaveOut("a host that no rule allows is denied", "defaultAction")
	}
	network.leaveOut("there it gets only the hosts that no rule allows, and those are denied", "upstreamProxy")
	d.distrustRest(network, toHosts)
}

func readFenceFiles(d *draft, files value) {
	d.grant(&d.files.read, false, files.get("allowRead").entries()...)
	d.grant(&d.files.write, false, files.get("allowWrite").entries()...)
	d.deny(&d.files.denyRead, files.get("denyRead").entries()...)
	d.deny(&d.files.denyWrite, files.get("denyWrite").entries()...)
	files.skip("defaultDenyRead") // as in every sandbox
	files.leaveOut(alwaysShown, "strictDenyRead")
	files.leaveOut("allowRead would also let a command list a folder", "allowExecute")
	files.leaveOut(noEqual, "wslInterop", "allowGitConfig")
	d.distrustRest(files, toFiles)
}

func readFenceCommands(d *draft, commands value) {
	for _, e := range commands.get("deny").entries() {
		d.restrictCommand(e, e.text, config.Deny)
	}
	if !commands.get("useDefaults").isFalse() {
		for prefix := range strings.SplitSeq(fenceDenied, ",") {
			d.addCommand(strings.Fields(prefix), config.Deny)
		}
	}
	commands.leaveOut("a denial has no exceptions", "allow")
	commands.leaveOutRest(noEqual)
}
