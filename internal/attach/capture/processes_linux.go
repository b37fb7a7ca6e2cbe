package capture

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// bypassing are the capabilities that get round the rules: one removes them, and the other sends below them.
const bypassing = 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW

const dropAdvice = "drop both, as with --cap-drop NET_RAW, or give the container --network none"

// checkProcesses fails if a process of the namespace could get round the rules. It cannot see those that come later.
func checkProcesses(namespace *os.File, isSidecar bool) (warnings []string, _ error) {
	network, _ := namespace.Stat()
	owners := ownersOf(namespace)
	// Whoever started a sidecar has its rights too.
	ours := map[string]bool{}
	for pid := strconv.Itoa(os.Getpid()); pid != "" && !ours[pid]; pid = statusOf(pid)["PPid"] {
		ours[pid] = true
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	isAnySeen := false
	for _, entry := range entries {
		pid := entry.Name()
		if _, err := strconv.Atoi(pid); err != nil || ours[pid] {
			continue
		}
		if theirs, _ := os.Stat("/proc/" + pid + "/ns/net"); !os.SameFile(network, theirs) {
			continue
		}
		isAnySeen = true
		// Capabilities in a user namespace further down count for nothing here.
		var users unix.Stat_t
		if unix.Stat("/proc/"+pid+"/ns/user", &users) != nil || !slices.Contains(owners, users.Ino) {
			continue
		}
		if isPortForwarder(pid) {
			continue
		}
		status := statusOf(pid)
		has := func(set string) bool {
			bits, _ := strconv.ParseUint(status[set], 16, 64)
			return bits&bypassing != 0
		}
		if has("CapPrm") {
			return nil, fmt.Errorf("process %s (%q) has NET_RAW or NET_ADMIN in that network, and could get round the filter; %s", pid, status["Name"], dropAdvice)
		} else if has("CapBnd") && status["NoNewPrivs"] == "0" && warnings == nil {
			warnings = []string{fmt.Sprintf("process %s (%q) could gain NET_RAW or NET_ADMIN from a setuid program, and get round the filter; %s", pid, status["Name"], dropAdvice)}
		}
	}
	if isSidecar || !isAnySeen {
		warnings = append(warnings, "egressbox cannot see all that will run in this network; a process with NET_RAW or NET_ADMIN gets round the filter, so drop both there")
	}
	return warnings, nil
}

// isPortForwarder knows rootless podman's helper for published ports. A container's process can take its name, but not our process namespace.
func isPortForwarder(pid string) bool {
	command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	ours, _ := os.Stat("/proc/self/ns/pid")
	theirs, _ := os.Stat("/proc/" + pid + "/ns/pid")
	return strings.HasPrefix(string(command), "rootlessport") && os.SameFile(ours, theirs)
}

// ownersOf returns the user namespace that owns a namespace, and those above it as far as we may look.
func ownersOf(namespace *os.File) (inodes []uint64) {
	owner, err := unix.IoctlRetInt(int(namespace.Fd()), unix.NS_GET_USERNS)
	for err == nil {
		var info unix.Stat_t
		if unix.Fstat(owner, &info) == nil {
			inodes = append(inodes, info.Ino)
		}
		below := owner
		owner, err = unix.IoctlRetInt(below, unix.NS_GET_PARENT)
		unix.Close(below)
	}
	return inodes
}

func statusOf(pid string) map[string]string {
	text, _ := os.ReadFile("/proc/" + pid + "/status") // it may have ended
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}
