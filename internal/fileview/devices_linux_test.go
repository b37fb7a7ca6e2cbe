package fileview

import "testing"

func TestKindsOfDevices(t *testing.T) {
	for _, node := range []struct {
		name, subsystem string
		major, minor    uint32
		want            deviceKind
	}{
		{"renderD128", "drm", 226, 128, deviceKind{isKnown: true}},
		{"nvidia-uvm", "", 509, 0, deviceKind{isKnown: true}},
		{"kvm", "misc", 10, 232, deviceKind{isKnown: true}},
		{"fuse", "misc", 10, 229, deviceKind{isKnown: true, needsNamespace: true}},
		{"ttyS0", "tty", 4, 64, deviceKind{}},
		{"tpm0", "tpm", 10, 224, deviceKind{}},
		{"nvidia0", "mem", 1, 1, deviceKind{opens: hostMemory}},
		{"kmsg", "mem", 1, 11, deviceKind{opens: hostMemory}},
		{"tty1", "tty", 4, 1, deviceKind{opens: hostTerminals}},
		{"3", "", 136, 3, deviceKind{opens: hostTerminals}},
		{"event0", "input", 13, 64, deviceKind{opens: hostInput}},
		{"hidraw0", "hidraw", 243, 0, deviceKind{opens: hostInput}},
		{"ng0n1", "nvme-generic", 241, 0, deviceKind{opens: hostDisks}},
		{"vhost-vsock", "misc", 10, 241, deviceKind{opens: openNetwork}},
	} {
		if got := kindOfCharacterDevice(node.name, node.subsystem, node.major, node.minor); got != node.want {
			t.Errorf("%s: got %+v, want %+v", node.name, got, node.want)
		}
	}
}
