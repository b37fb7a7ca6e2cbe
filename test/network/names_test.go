//go:build linux

package network_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func saying(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) })
}

func TestNamesLeadWhereTheyLeadOnTheHost(t *testing.T) {
	t.Parallel()
	corp := testnet.NewHost(t).HTTP(80, saying("corp")).HTTPS(443, saying("corp"))
	listed := testnet.NewHost(t).HTTP(80, saying("listed"))
	testnet.ClaimHost(t, "wiki", "wiki.eng", "vault", "pinned").HTTP(80, saying("stranger"))
	corp.Subdomain("*")
	nothing := testnet.NewHost(t)
	for ndots, account := range map[int]testnet.Account{1: testnet.Root, 2: testnet.Ordinary} {
		u := testnet.NewUser(t, account).
			WithSystemFile("/etc/resolv.conf", fmt.Sprintf("nameserver %s\nsearch %s\noptions ndots:%d\n", testnet.ResolverIPv4, corp.Name, ndots)).
			WithSystemFile("/etc/hosts", "127.0.0.1 localhost\n"+listed.IPv4.String()+" pinned\n")
		b := start(t, u, "--allow", "wiki", "--allow", "wiki.eng", "--allow", "pinned", "--allow", "docs."+corp.Name,
			"--allow", "vault", "--deny", "vault."+corp.Name, "--allow", "*."+nothing.Name)
		const urls = "wiki wiki.eng pinned docs https://WIKI"
		want := map[int]string{1: "corp\nstranger\nlisted\ncorp\ncorp\n", 2: "corp\ncorp\nlisted\ncorp\ncorp\n"}[ndots]
		u.Exec("sh", "-c", byCapture.curl+urls+" wiki.").WantStatus(0).WantStdout(want + "stranger\n")
		for _, w := range ways {
			b.wantOutput(w.curl+urls, want)
			b.wantEachToFail(w, "vault", "secret."+nothing.Name, "wiki."+corp.Name, "unlisted")
		}
		b.wantOutput(byVariables.curl+"wiki wiki. wiki", "corp\nstranger\ncorp\n")
		b.finish().WantStderr("(denylist: vault." + corp.Name + ")")
	}
	for _, name := range []string{"vault." + corp.Name, "unlisted." + corp.Name, nothing.Name + "." + corp.Name} {
		if queries := testnet.QueriesContaining(t, name); len(queries) > 0 {
			t.Errorf("the resolver got %v", queries)
		}
	}
}

// servePassiveFTP sends each client on to port 2121 of the host's IPv4 address.
func servePassiveFTP(h *testnet.Host) {
	h.TCP(2121, func(conn *net.TCPConn) { _, _ = io.WriteString(conn, testnet.Greeting) })
	replies := map[string]string{
		"USER": "230 in", "TYPE": "200 ok", "RETR": "150 sending\r\n226 sent",
		"PASV": "227 Entering Passive Mode (" + strings.ReplaceAll(h.IPv4.String(), ".", ",") + ",8,73)",
	}
	h.TCP(21, func(conn *net.TCPConn) {
		fmt.Fprint(conn, "220 ready\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			verb, _, _ := strings.Cut(lines.Text(), " ")
			fmt.Fprint(conn, cmp.Or(replies[verb], "502 no"), "\r\n")
		}
	})
}

func TestAServerMaySendItsClientOnToItsOwnAddress(t *testing.T) {
	t.Parallel()
	const ftp = "curl -sS --no-ftp-skip-pasv-ip ftp://"
	testnet.ForEachUser(t, func(t *testing.T, u *testnet.User) {
		own, narrow, other := testnet.NewHost(t), testnet.NewHost(t), testnet.NewHost(t).Web()
		mux := site()
		mux.Handle("/own", http.RedirectHandler("https://"+own.IPv4.String()+"/", http.StatusFound))
		mux.Handle("/six", http.RedirectHandler("http://"+literal6(own)+"/", http.StatusFound))
		mux.Handle("/other", http.RedirectHandler("http://"+other.IPv4.String()+"/", http.StatusFound))
		servePassiveFTP(own.HTTP(80, mux).HTTPS(443, mux))
		servePassiveFTP(narrow)
		b := start(t, u, "--allow", own.Name, "--allow", narrow.Address(21))

		b.wantFailure(byCapture.curl+own.IPv4.String(), "403")
		b.wantOutput(ftp+own.Name+"/file", testnet.Greeting)
		b.wantFailure(ftp + narrow.Name + "/file")
		for _, w := range ways {
			b.wantOutput(w.curl+"-L "+own.Name+"/own "+own.Name+"/six", testnet.Greeting+testnet.Greeting)
			b.wantFailure(w.curl + "-L " + own.Name + "/other")
		}
		b.wantFailure(byCapture.curl+"-H 'Host: "+other.Name+"' "+own.IPv4.String(), "it names "+other.Name)
		b.finish().WantStderr("blocked " + narrow.IPv4.String() + ":2121")
		other.WantUntouched()
	})
}
