//go:build linux

package network_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
	"github.com/egressbox/egressbox/policy"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func TestHTTPPassesWholeByEveryWay(t *testing.T) {
	t.Parallel()
	mux, release := site(), make(chan struct{}, 1)
	mux.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-release:
			fmt.Fprintln(w, "second")
		case <-r.Context().Done():
		}
	})
	mux.HandleFunc("/release", func(http.ResponseWriter, *http.Request) { release <- struct{}{} })
	mux.HandleFunc("/trailer", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Checksum")
		fmt.Fprintln(w, "body")
		w.Header().Set("Checksum", "after the body")
	})
	mux.HandleFunc("/upload", func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body) // a short body gives another sum
		fmt.Fprintf(w, "%x %s", sum.Sum(nil), r.Trailer.Get("Checksum"))
	})
	host, u, content := serve(t, mux), newUser(t), noise(3<<20)
	u.WriteFile("upload", string(content))
	sum := fmt.Sprintf("%x ", sha256.Sum256(content))
	b := start(t, u, "--allow", host.Name)

	for _, w := range ways {
		curl := w.curl + host.Name
		b.wantOutput(curl+"/stream -N | { read -r line; echo $line; "+curl+"/release; cat; }", "first\nsecond\n")
		b.wantText(curl+"/trailer --raw", "0\r\nChecksum: after the body\r\n")
		b.wantOutput(curl+"/upload -T upload", sum)
		b.wantOutput(curl+"/upload -T - <upload", sum)
		b.wantOutput(curl+" "+host.Name+" -w '%{num_connects}'", testnet.Greeting+"1"+testnet.Greeting+"0")
	}
	b.wantOutput(byVariables.curl+"--http2 -w '%{http_version}' https://"+host.Name, testnet.Greeting+"2")
	b.wantOutput(byCapture.curl+"--http2-prior-knowledge -w '%{http_version}' "+host.Name, testnet.Greeting+"2")

	// curl sends neither of these.
	for address, origin := range map[string]string{b.proxy.Host: "http://" + host.Name, host.Address(80): ""} {
		conn := b.mustDial("tcp", address)
		answers := bufio.NewReader(conn)
		fmt.Fprintf(conn, "POST %s/upload HTTP/1.1\r\nHost: %s\r\nTransfer-Encoding: chunked\r\nTrailer: Checksum\r\n\r\n1\r\nx\r\n0\r\nChecksum: sent last\r\n\r\n", origin, host.Name)
		_, body := readResponse(t, answers)
		wantAll(t, "a request's trailer by "+address, body, []string{"sent last"})

		fmt.Fprintf(conn, "GET %s/echo HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", origin, host.Name)
		if response, _ := readResponse(t, answers); response.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("a WebSocket by %s: %s", address, response.Status)
		}
		fmt.Fprint(conn, "\x81\x83\x00\x00\x00\x00hi\n")
		if frame, err := answers.ReadString('\n'); frame != "\x81\x03hi\n" {
			t.Errorf("a WebSocket by %s echoed %q, %v", address, frame, err)
		}
	}
	wantLines(t, b.finish().WantStatus(0))
}

func readHead(t *testing.T, from io.Reader) *http.Response {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(from), nil)
	must(t, err)
	return response
}

func readResponse(t *testing.T, from io.Reader) (*http.Response, string) {
	t.Helper()
	response := readHead(t, from)
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response, string(body)
}

// greetThenCount speaks first, and answers only once the client has finished.
func greetThenCount(conn *net.TCPConn) {
	fmt.Fprintln(conn, "220 ready")
	size, _ := io.Copy(io.Discard, conn)
	fmt.Fprint(conn, "got ", size)
}

func (b *box) wantGreetedThenCounted(via policy.Via, address string) {
	b.t.Helper()
	conn := b.mustTunnel(via, address)
	if greeting, err := bufio.NewReader(conn).ReadString('\n'); greeting != "220 ready\n" {
		b.t.Errorf("%s to %s: the greeting is %q, %v", via, address, greeting, err)
	}
	if got := converse(conn, "12345"); got != "got 5" {
		b.t.Errorf("%s to %s: after the half-close came %q", via, address, got)
	}
}

func TestAServerMaySpeakFirstAndEitherSideMayHalfClose(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) { eitherSideMayHalfClose(t, underRun(t, u)) })
}

func eitherSideMayHalfClose(t *testing.T, f frontEnd) {
	heard := make(chan string, 1)
	host := testnet.NewHost(t).TCP(25, greetThenCount).TCP(80, greetThenCount).TCP(9, func(conn *net.TCPConn) {
		heard <- converse(conn, "that is all")
	})
	b := f.start("--allow", host.Name)
	for _, via := range b.tunnels {
		b.wantGreetedThenCounted(via, host.Address(25))
		b.wantGreetedThenCounted(via, host.Address(80))

		conn := b.mustTunnel(via, host.Address(9))
		if said, err := io.ReadAll(conn); string(said) != "that is all" {
			t.Fatalf("%s: the server said %q, %v", via, said, err)
		}
		converse(conn, "one more thing")
		if got := <-heard; got != "one more thing" {
			t.Errorf("%s: after its half-close the server heard %q", via, got)
		}
	}
}

// unwatchedNoise lies outside Go's heap, where the race detector would track each byte.
func unwatchedNoise(t *testing.T, size int) []byte {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(data)) })
	copy(data, noise(size))
	return data
}

// It is not parallel: its packets could crowd those of other tests out of the record.
func TestAGibibyteArrivesByteForByte(t *testing.T) {
	for _, run := range []struct {
		account testnet.Account
		backend testnet.Backend
		via     policy.Via
	}{{testnet.Ordinary, testnet.Bwrap, policy.ViaTransparent}, {testnet.Root, testnet.Builtin, policy.ViaConnect}} {
		t.Run(string(run.via), func(t *testing.T) {
			const blockSize, blocks = 1 << 18, 1 << 12
			host := testnet.NewHost(t).TCP(7, testnet.Echo)
			b := start(t, testnet.NewUser(t, run.account).WithBackend(run.backend), "--allow", host.Name)
			conn := b.mustTunnel(run.via, host.Address(7))
			block, want, got := unwatchedNoise(t, blockSize), unwatchedNoise(t, blockSize), unwatchedNoise(t, blockSize)
			var sending sync.WaitGroup
			defer sending.Wait()
			defer conn.Close()
			sending.Go(func() {
				for number := range uint64(blocks) {
					binary.BigEndian.PutUint64(block, number)
					_, _ = conn.Write(block) // the reader meets the same failure
				}
				_ = conn.CloseWrite()
			})
			for number := range uint64(blocks) {
				binary.BigEndian.PutUint64(want, number)
				if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("block %d came back changed: %v", number, err)
				}
			}
			if extra, err := io.ReadAll(conn); len(extra) > 0 || err != nil {
				t.Errorf("%d more bytes came: %v", len(extra), err)
			}
		})
	}
}

func TestMalformedBytesEndOneConnection(t *testing.T) {
	t.Parallel()
	host, front := testnet.NewHost(t).Web().TCP(7, testnet.Echo), testnet.NewHost(t).Web()
	b := start(t, newUser(t), "--allow", host.Name, "--allow", front.Name)
	var bystanders []*net.TCPConn
	for _, via := range tunnels {
		bystanders = append(bystanders, b.mustTunnel(via, host.Address(7)))
	}
	garbage, long := string(noise(4096)), strings.Repeat("x", 100<<10)
	const resolver = "127.0.0.1:53"
	for address, inputs := range map[string][]string{
		b.proxy.Host: {
			garbage, "\x00\r\n\r\n", "GET http://" + front.Name + "/ HTTP/9\r\n\r\n",
			"GET http://" + front.Name + "/ HTTP/1.1\r\nHost: x\r\nBig: " + long + "\r\n\r\n",
			"POST http://" + front.Name + "/ HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
			"CONNECT  HTTP/1.1\r\n\r\n", "CONNECT " + front.Name + ":99999 HTTP/1.1\r\n\r\n", "\x16\x03\x01\x00\x01\x01",
			"\x04\x01\x00\x50\x00\x00\x00\x00\x00", "\x05\x00", "\x05\x01\x00\x05\x01\x00\x09", "\x05\x01\x00\x05\x01\x00\x03\x00\x00\x50",
			"\x05\x01\x00\x05\x03\x00\x01\x00\x00\x00\x00\x00\x00",
		},
		front.Address(443): {"\x16\x03\x01\x00\x08\x01\x00\x00\x04junk", "\x16\x03\x01\x00\x04\x01\xff\xff\xff"},
		front.Address(80):  {"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n", "GET / HTTP/1.1\r\nBig: " + long + "\r\n\r\n"},
		resolver:           {"\x00\x01x", "\xff\xff" + long, "\x00\x0e\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c"},
	} {
		for _, input := range inputs {
			// With no half-close, so that only egressbox can have ended it.
			conn := b.mustDial("tcp", address)
			_, _ = io.WriteString(conn, input) // it may be reset before the end
			if address == resolver {
				_ = conn.(*net.TCPConn).CloseWrite() // FORMERR leaves a DNS connection usable
			}
			if answer, err := io.ReadAll(conn); os.IsTimeout(err) || bytes.Contains(answer, []byte(" 200 ")) {
				t.Fatalf("%.60q to %s got %.100q, %v", input, address, answer, err)
			}
		}
	}
	for _, datagram := range []string{"", "x", garbage[:12], garbage} {
		_, err := io.WriteString(b.mustDial("udp", resolver), datagram)
		must(t, err)
	}

	for _, conn := range bystanders {
		if got := converse(conn, "still here"); got != "still here" {
			t.Errorf("an open tunnel echoed %q", got)
		}
	}
	b.wantReachable(host.Name)
	b.finish().WantStatus(0).WantAbsent("panic")
	if seen := front.Seen(); seen.Bytes > 0 {
		t.Errorf("malformed bytes reached the far side: %+v", seen)
	}
}

func TestAnHTTPClientMayHalfClose(t *testing.T) {
	t.Parallel()
	host := testnet.NewHost(t).TCP(80, func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn)) // with no request, nobody reads the answer
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n"+testnet.Greeting)
	})
	b := start(t, newUser(t), "--allow", host.Name)
	for _, via := range tunnels {
		answer := converse(b.mustTunnel(via, host.Address(80)), "GET / HTTP/1.0\r\nHost: "+host.Name+"\r\n\r\n")
		wantAll(t, string(via), answer, []string{"200 OK", testnet.Greeting})
	}
}
