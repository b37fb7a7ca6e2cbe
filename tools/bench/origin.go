package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	allowedHost  = "allowed.test"
	unlistedHost = "unlisted.test"
	// These two speak real TLS.
	interceptedHost = "intercepted." + allowedHost
	registryHost    = "registry." + allowedHost
	bodySize        = 128
)

// A tunnel starts with a real TLS hello, which a filter may check, and a wish.
// The origin answers with one byte, and nothing is encrypted.
type wish byte

const (
	hangUp   wish = 'h' // so that TIME_WAIT takes up no port of a side that dials
	stayOpen wish = 'o'
	flood    wish = 'f'
	swallow  wish = 's' // it answers again after the chunk that begins with this byte
)

var (
	floodChunk = make([]byte, 1<<20)
	response   = fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%*s", bodySize, bodySize, "")
)

func startOrigins(t testnet.T) {
	for _, name := range []string{allowedHost, unlistedHost} {
		claimHost(t, name).TCP(443, serveTunnel).TCP(80, serveRequests)
	}
	claimHost(t, interceptedHost).HTTPS(443, http.HandlerFunc(serveEndlessFile))
}

// claimHost gives one family, so that all take the same path, and a lifetime, so that they may cache it.
func claimHost(t testnet.T, name string) *testnet.Host {
	host := testnet.ClaimHost(t, name)
	return host.ResolveTo().AddRecords("@ 300 A "+host.IPv4.String(), "* 300 A "+host.IPv4.String())
}

func serveTunnel(conn *net.TCPConn) {
	const headerSize = 5
	var hello [2048]byte
	got, err := io.ReadAtLeast(conn, hello[:], headerSize)
	if err != nil {
		return
	}
	wishAt := headerSize + int(binary.BigEndian.Uint16(hello[3:]))
	if _, err := io.ReadAtLeast(conn, hello[got:], wishAt+1-got); err != nil {
		return
	}
	_, err = conn.Write(hello[wishAt : wishAt+1])
	for err == nil {
		switch wish(hello[wishAt]) {
		case flood:
			_, err = conn.Write(floodChunk)
		case swallow:
			swallowChunks(conn)
			return
		case stayOpen:
			if _, err = conn.Read(hello[:1]); err == nil {
				_, err = conn.Write(hello[:1])
			}
		default:
			return
		}
	}
}

func swallowChunks(conn net.Conn) {
	for chunk := make([]byte, len(floodChunk)); ; {
		if _, err := io.ReadFull(conn, chunk); err != nil {
			return
		}
		if wish(chunk[0]) == swallow {
			_, _ = conn.Write(chunk[:1]) // the client reports a failure
			return
		}
	}
}

func serveEndlessFile(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(1<<50))
	for err := error(nil); err == nil; {
		_, err = w.Write(floodChunk)
	}
}

func serveRequests(conn *net.TCPConn) {
	reader := bufio.NewReader(conn)
	for isLast := false; ; {
		line, err := reader.ReadSlice('\n')
		if err != nil {
			return
		}
		isLast = isLast || bytes.EqualFold(line, []byte("Connection: close\r\n"))
		if string(line) == "\r\n" {
			if _, err := conn.Write(response); err != nil || isLast {
				return
			}
		}
	}
}

// arrivals are the far side's totals. Its kernel counts them, where a packet record would cost time.
type arrivals struct{ connections, datagrams int }

func countArrivals(t testnet.T) (seen arrivals) {
	testnet.OnFarSide(t, func() error {
		content, err := os.ReadFile("/proc/thread-self/net/snmp")
		if err != nil {
			return err
		}
		// A line of names precedes each line of values. The resolver in use is on IPv4; Tcp covers both families.
		words := strings.Fields(string(content))
		for name, count := range map[string]*int{"PassiveOpens": &seen.connections, "InDatagrams": &seen.datagrams} {
			at := slices.Index(words, name)
			if at < 0 {
				return fmt.Errorf("the kernel does not count %s", name)
			}
			start := at
			for !strings.HasSuffix(words[start], ":") {
				start--
			}
			if *count, err = strconv.Atoi(words[at+1+slices.Index(words[start+1:], words[start])]); err != nil {
				return err
			}
		}
		return nil
	})
	return seen
}
