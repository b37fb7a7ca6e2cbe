//go:build linux

package testnet_test

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func TestMain(m *testing.M) { testnet.Main(m) }

func TestRoutesLeadOnlyToDocumentationRanges(t *testing.T) {
	testnet.NewHost(t)
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil || len(routes) == 0 {
		t.Fatal(routes, err)
	}
	want := []string{"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/64", "2001:db8:ffff::/64", "fe80::/64"}
	for _, route := range routes {
		if !slices.Contains(want, route.Dst.String()) {
			t.Errorf("unexpected route %v", route)
		}
	}
}

func TestCurlReachesOneHostAndNotTheOther(t *testing.T) {
	testneed.Program(t, "curl", "curl")
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		host, other := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		u.Exec("curl", "-sS4", "http://"+host.Name+"/a?b").WantStatus(0).WantStdout(testnet.Greeting)
		u.Exec("curl", "-sS6", "-w%{http_version}", "https://"+host.Name).WantStatus(0).WantStdout(testnet.Greeting + "2")
		seen := host.Seen()
		if want := []string{"GET " + host.Name + "/a?b", "GET " + host.Name + "/"}; !slices.Equal(seen.Requests, want) {
			t.Errorf("requests %q, want %q", seen.Requests, want)
		}
		if len(seen.Connections) != 2 || seen.Connections[0].To.Addr() != host.IPv4 || seen.Connections[1].To.Addr() != host.IPv6 {
			t.Errorf("connections %v", seen.Connections)
		}
		if !slices.Contains(seen.Queries, testnet.Query{Name: host.Name, Type: "AAAA"}) {
			t.Errorf("queries %v", seen.Queries)
		}
		other.WantUntouched()
		host.Forget()
		host.WantUntouched()
	})
}

func TestClientsTrustTheAuthority(t *testing.T) {
	const java = `class Get { public static void main(String[] a) throws Exception {
		new java.net.URL(a[0]).openStream().transferTo(System.out); } }`
	for _, client := range [][]string{
		{"nodejs", "node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)"},
		{"python3", "python3", "-c", "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"},
		{"default-jdk-headless", "java", "Get.java"},
	} {
		t.Run(client[1], func(t *testing.T) {
			t.Parallel()
			testneed.Program(t, client[1], client[0])
			u, host := testnet.NewUser(t, testnet.Ordinary), testnet.ClaimHost(t, "github.com", "api.github.com").Web()
			u.WriteFile("Get.java", java)
			u.Exec(client[1], append(client[2:], "https://api."+host.Name)...).WantStatus(0).WantStdout(testnet.Greeting)
		})
	}
}

// complaints stands in for a test, to show that a check can fail.
type complaints struct {
	*testing.T
	count int
}

func (c *complaints) Errorf(string, ...any) { c.count++ }

func TestAnyContactSpoilsUntouched(t *testing.T) {
	send := func(network string, addr netip.Addr) {
		if conn, err := net.Dial(network, netip.AddrPortFrom(addr, 9).String()); err == nil {
			_, _ = conn.Write([]byte("x"))
			conn.Close()
		}
	}
	for name, touch := range map[string]func(*testnet.Host){
		"closed TCP port":        func(h *testnet.Host) { send("tcp", h.IPv4) },
		"closed TCP port, IPv6":  func(h *testnet.Host) { send("tcp", h.IPv6) },
		"datagram":               func(h *testnet.Host) { send("udp", h.IPv4) },
		"datagram, IPv6":         func(h *testnet.Host) { send("udp", h.IPv6) },
		"query for a name below": func(h *testnet.Host) { _, _ = net.LookupTXT("secret." + h.Name + ".") },
	} {
		t.Run(name, func(t *testing.T) {
			observer := &complaints{T: t}
			host := testnet.NewHost(observer)
			host.WantUntouched()
			touch(host)
			host.WantUntouched()
			if observer.count != 1 {
				t.Errorf("%d complaints, want 1", observer.count)
			}
		})
	}
}

func TestBytesAreCountedExactly(t *testing.T) {
	const size = 64 << 20
	host := testnet.NewHost(t).TCP(7, testnet.Echo).UDP(7, func(datagram []byte) []byte { return datagram })
	conn, err := net.Dial("tcp", host.Address(7))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() { _, _ = conn.Write(make([]byte, size)) }()
	if _, err := io.CopyN(io.Discard, conn, size); err != nil {
		t.Fatal(err)
	}
	udp, err := net.Dial("udp", host.Address(7))
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	fmt.Fprint(udp, "ping")
	if _, err := io.ReadFull(udp, make([]byte, 4)); err != nil {
		t.Fatal(err)
	}
	if seen := host.Seen(); seen.Bytes != size+4 || seen.Datagrams != 1 || seen.Connections[0].Bytes != size {
		t.Errorf("saw %+v", seen)
	}
}

func TestResolver(t *testing.T) {
	testneed.Program(t, "dig", "bind9-dnsutils")
	u := testnet.NewUser(t, testnet.Ordinary)
	host := testnet.NewHost(t).AddRecords(`@ TXT "hello"`, `@ MX 10 mail`, `_ldap._tcp SRV 0 0 389 @`)
	host.ResolveTo(netip.MustParseAddr("127.0.0.1")).Subdomain("*")
	u.Exec("dig", "+short", host.Name, "A", host.Name, "TXT", host.Name, "MX", "_ldap._tcp."+host.Name, "SRV", "a.b."+host.Name, "AAAA").
		WantStdout("127.0.0.1", `"hello"`, "10 mail."+host.Name, "389 "+host.Name, host.IPv6.String())
	stray := "stray-" + host.Name
	u.Exec("dig", "+tcp", "@"+testnet.ResolverIPv6.String(), stray).WantStdout("NXDOMAIN")
	if queries := testnet.QueriesContaining(t, stray); len(queries) != 1 {
		t.Errorf("queries %v, want one", queries)
	}
}

func TestUsers(t *testing.T) {
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		u.WriteSettings("{}")
		u.WriteFile("bin/script", "#!/bin/sh\nid -u; stat -c %u ~ . ~/.config/egressbox/sandbox.json; echo made >file")
		u.Exec("bin/script").WantStatus(0).WantStdout(strings.Repeat(fmt.Sprintln(u.ID()), 4))
		if u.ReadFile("file") != "made\n" || strings.HasPrefix(u.Home, "/tmp/") {
			t.Errorf("the project is %s", u.Project)
		}
		u.Exec("env").WantStdout("EGRESSBOX_BACKEND=" + string(u.Backend)).WantAbsent("EGRESSBOX_TEST")
		u.WithStdin("in").Exec("cat").WantStdout("in")

		if u.Backend == testnet.Builtin {
			u.Exec("which", "bwrap").WantFailure()
		} else {
			u.Exec("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true").WantStatus(0)
		}

		u.WithAdminSettings("// admin").Exec("cat", "/etc/egressbox/sandbox.json").WantStdout("// admin")
		u.Exec("cat", "/etc/egressbox/sandbox.json").WantFailure()

		if shadow := u.Exec("cat", "/etc/shadow"); u.Account == testnet.Ordinary && testnet.UsersAreDistinct() {
			shadow.WantFailure()
		} else {
			shadow.WantStdout(testnet.SystemSecret)
		}
	})
}

func TestUsersOnDisk(t *testing.T) {
	// The folder is the test's own, so that what is left in it shows.
	store := t.TempDir()
	t.Setenv("TMPDIR", store)
	for _, account := range []testnet.Account{testnet.Root, testnet.Ordinary} {
		var home string
		t.Run(string(account), func(t *testing.T) {
			testnet.NewUser(t, account).Exec("stat", "-fc", "%T", ".").WantStdout("tmpfs")
			u := testnet.NewUserOnDisk(t, account)
			home = u.Home
			u.Exec("stat", "-fc", "%T", ".", u.Home).WantStatus(0).WantAbsent("tmpfs").WantAbsent("overlay")
			u.Run("run", "--", "sh", "-ec", "mkdir locked; touch locked/file; stat -c %u . locked/file; chmod 0 locked").
				WantStatus(0).WantStdout(strings.Repeat(fmt.Sprintln(u.ID()), 2))
			if !u.Exists("locked/file") {
				t.Error("the write did not reach the project")
			}
		})
		_, err := os.Stat(home)
		if left, _ := os.ReadDir(store); err == nil || len(left) > 0 {
			t.Errorf("%s, or %v on the disk, is left behind", home, left)
		}
	}
}

func TestProcess(t *testing.T) {
	var process *testnet.Process
	var home string
	t.Run("is driven and then left running", func(t *testing.T) {
		u := testnet.NewUser(t, testnet.Ordinary)
		home, process = u.Home, u.Launch(u.Command("cat"))
		fmt.Fprint(process.Stdin, "one\nport 42 is open\n")
		if line := process.WaitFor("open"); line != "port 42 is open" {
			t.Errorf("line %q", line)
		}
	})
	if process == nil {
		t.Skip("no test network")
	}
	process.Wait().WantStatus(128 + int(syscall.SIGKILL))
	if _, err := os.Stat(home); err == nil {
		t.Errorf("%s is left behind", home)
	}
}
