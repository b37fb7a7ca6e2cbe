package sandbox

import (
	"net"
	"os"
	"slices"
	"testing"
)

func TestSocketNamesAreReadAsTheKernelWritesThem(t *testing.T) {
	const record = "0000000000000000: 00000002 00000000 00010000 0001 01 "
	got := parseSocketNames("Num       RefCount Protocol Flags    Type St Inode Path\n" +
		record + "  812 /run/a b \n" + record + "123456\n" + record + "12345 @abstract\nrest\n" +
		record + "12346 two\n\nlines\n" + record + "12347  relative\n" + record + "12348 /run/a b \n")
	if want := []string{" relative", "/run/a b ", "two\n\nlines"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFileIsFoundUnderEachOfItsMounts(t *testing.T) {
	host := parseMountTable([]byte("1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 /@home /home rw - btrfs b rw\n3 1 8:2 /@home/me/my\\040app /srv ro - btrfs b rw\n"))
	container := parseMountTable([]byte("4 0 0:9 / / rw - overlay o rw\n5 4 8:2 /@home/me/my\\040app/data /var/lib/db rw - btrfs b rw\n"))
	for name, want := range map[string][]string{
		"/var/lib/db/s":  {"/home/me/my app/data/s", "/srv/data/s"},
		"/var/lib/dbx/s": nil,
	} {
		if got := host.pathsOf(container.originOf(name)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestOnlySocketsThatTheViewShowsGetMasks(t *testing.T) {
	dir := realTempDir(t)
	must(t, os.Mkdir(dir+"/d", 0o755))
	listener, err := net.Listen("unix", dir+"/d/s")
	must(t, err)
	defer listener.Close()
	bind := Mount{Kind: Writable, Path: "/w", Source: dir}
	for name, c := range map[string]struct {
		plan Plan
		want []string
	}{
		"out of view":      {Plan{}, nil},
		"shown twice":      {Plan{Mounts: []Mount{bind, {Kind: ReadOnly, Path: "/s", Source: dir + "/d/s"}}}, []string{"/s", "/w/d/s"}},
		"hidden":           {Plan{Mounts: []Mount{bind, {Kind: HiddenFolder, Path: "/w/d"}}}, nil},
		"shown again":      {Plan{Mounts: []Mount{bind, {Kind: Scratch, Path: "/w"}, {Kind: ReadOnly, Path: "/w/d", Source: dir + "/d"}}}, []string{"/w/d/s"}},
		"a granted folder": {Plan{Mounts: []Mount{bind}, Sockets: []string{"/w/d"}}, nil},
	} {
		masks, err := findHostSockets(c.plan)
		var got []string
		for _, mask := range masks {
			got = append(got, mask.path)
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
}
