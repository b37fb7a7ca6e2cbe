package sandbox

import (
	"slices"
	"strings"
	"testing"
)

// Another sandbox chooses the names of its sockets, and must not hide the next one in the list.
func FuzzNoSocketNameHidesAnother(f *testing.F) {
	const record = "0000000000000000: 00000002 00000000 00010000 0001 01  4711 "
	f.Add("/tmp/a\n" + record + "@")
	f.Add("\n\n")
	f.Fuzz(func(t *testing.T, name string) {
		names := parseSocketNames("Num RefCount Protocol Flags Type St Inode Path\n" + record + name + "\n" + record + "/run/host.sock\n")
		if !slices.Contains(names, "/run/host.sock") {
			t.Errorf("after %q, the names are %q", name, names)
		}
	})
}

func FuzzMountPointsReadBack(f *testing.F) {
	f.Add("a b\\040\n")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, name string) {
		table := parseMountTable([]byte("36 35 98:0 / /" + escape.Replace(name) + " ro,noatime - ext4 /dev/vda rw\n"))
		if len(table) != 1 || table[0].point != "/"+name || table[0].writable {
			t.Errorf("%q gives %+v", name, table)
		}
	})
}
