package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit"
)

// scripted answers one request with reply, and hands over the head that it saw.
func scripted(t *testing.T, reply string) (string, <-chan string) {
	heads := make(chan string, 8)
	return tcpOrigin(t, func(conn net.Conn) {
		head, _ := (&bufferedConn{Conn: conn}).peekHead()
		heads <- string(head)
		fmt.Fprint(conn, reply)
	}), heads
}

func TestOnlyHopByHopHeadersChange(t *testing.T) {
	origin, heads := scripted(t, "HTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 1\r\nProxy-Authenticate: Basic\r\n"+
		"Content-Encoding: gzip\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nDate: then\r\nContent-Length: 6\r\n\r\n<html>")
	w := newWorld(t, origin)
	response, body := w.dial().send(get("http://user:pw@allowed.test/a%2Fb|c//../d?x=%zz;y", "denied.test",
		"Connection: X-Hop, Upgrade", "X-Hop: 1", "Keep-Alive: 1", "Upgrade: h2c", "Proxy-Connection: close", "Proxy-Authorization: Basic eDp5",
		"Accept-Encoding: br", "X-Forwarded-For: me")).response()
	equal(t, "request", <-heads, get("/a%2Fb|c//../d?x=%zz;y", "allowed.test", "Accept-Encoding: br", "X-Forwarded-For: me"))
	equal(t, "response", fmt.Sprint(response.Header, body), "map[Content-Encoding:[gzip] Content-Length:[6] Date:[then] Set-Cookie:[a b]]<html>")
	w.dial().send(get("http://allowed.test/", "x")).response()
	equal(t, "bare request", <-heads, get("/", "allowed.test"))
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	trap := tcpOrigin(t, func(net.Conn) { t.Error("the proxy variable was followed") })
	t.Setenv("HTTP_PROXY", "http://"+trap)
	t.Setenv("HTTPS_PROXY", "http://"+trap)
	w := newWorld(t, httpOrigin(t, sayHost))
	w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
	w.connect("allowed.test:81").send(get("/", "allowed.test")).wantStatus(http.StatusOK)
}

func TestPooledRequestsAreEachDecided(t *testing.T) {
	w := newWorld(t, httpOrigin(t, sayHost))
	c := w.dial()
	for range 2 {
		c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK)
	}
	equal(t, "dials", len(recorded(w, &w.dials)), 1)
	w.setRules("other.test")
	c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusForbidden)
	c.send(connectTo("other.test:81") + get("/", "other.test")).expect(established).wantStatus(http.StatusOK)
	w.wantEvents("http allowed.test:80 allowlist", "http allowed.test:80 allowlist", "http allowed.test:80 not_listed", "connect other.test:81 allowlist")
}

func TestStreamsFlowAndHangingUpCancels(t *testing.T) {
	for _, header := range [][2]string{{"Content-Type", "application/x-ndjson"}, {"Content-Type", "text/event-stream"}, {"Content-Length", "99"}} {
		cancelled := make(chan struct{})
		w := newWorld(t, httpOrigin(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(header[0], header[1])
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			close(cancelled)
		}))
		response := must(w.client().Get("http://allowed.test/"))
		must(io.ReadFull(response.Body, make([]byte, 6)))
		response.Body.Close()
		<-cancelled
	}
}

func TestCutBodyIsNoSuccess(t *testing.T) {
	for reply, whole := range map[string]bool{
		"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n": true,
		"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n":          false,
		"Content-Length: 9\r\n\r\nhi":                            false,
	} {
		origin, _ := scripted(t, "HTTP/1.1 200 OK\r\n"+reply)
		w := newWorld(t, origin)
		for _, version := range []string{"1.1", "1.0"} {
			response, err := http.ReadResponse(w.dial().send("GET http://allowed.test/ HTTP/"+version+"\r\nHost: x\r\n\r\n").reader, nil)
			if err == nil {
				_, err = io.ReadAll(response.Body)
			}
			equal(t, version+" succeeds for "+reply, err == nil, whole)
		}
	}
}

// mirror echoes a body while it arrives, and ends with trailers.
func mirror(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Trailer", "Announced")
	for buffer := make([]byte, 4096); ; {
		n, err := r.Body.Read(buffer)
		_, _ = w.Write(buffer[:n])
		w.(http.Flusher).Flush()
		if err != nil {
			break
		}
	}
	w.Header().Set("Announced", r.Proto+" "+r.Header.Get("Te"))
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func checkMirror(t *testing.T, client *http.Client, url, wantTrailer string) {
	t.Helper()
	body, feed := io.Pipe()
	request := must(http.NewRequest(http.MethodPost, url, body))
	request.Header.Set("Te", "trailers")
	go fmt.Fprint(feed, "one")
	response := must(client.Do(request))
	must(io.ReadFull(response.Body, make([]byte, 3)))
	fmt.Fprint(feed, "two")
	feed.Close()
	equal(t, "rest", bodyOf(response), "two")
	equal(t, "trailers", response.Trailer.Get("Announced")+" "+response.Trailer.Get("Grpc-Status"), wantTrailer+" trailers 0")
}

func TestDuplexAndTrailers(t *testing.T) {
	checkMirror(t, newWorld(t, httpOrigin(t, mirror)).client(), "http://allowed.test/", "HTTP/1.1")
}

func TestUploads(t *testing.T) {
	w := newWorld(t, httpOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		fmt.Fprint(w, must(io.Copy(io.Discard, r.Body)))
	}))
	post := func(path string) string {
		return "POST http://allowed.test" + path + " HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 3000000\r\n\r\n"
	}
	c := w.dial().send(post("/")).expect("HTTP/1.1 100 Continue\r\n\r\n").send(strings.Repeat("x", 3000000))
	equal(t, "size", c.wantStatus(http.StatusOK), "3000000")
	c.send("HEAD http://allowed.test/ HTTP/1.1\r\nHost: x\r\n\r\n")
	equal(t, "length for HEAD", must(http.ReadResponse(c.reader, &http.Request{Method: http.MethodHead})).ContentLength, 1)
	c.send(post("/refuse")).wantStatus(http.StatusRequestEntityTooLarge)
}

func switching(w http.ResponseWriter, r *http.Request) {
	conn, early, _ := hijack(w)
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n%s", r.Header.Get("Upgrade"), early)
	echo(conn)
	fmt.Fprint(conn, "bye")
}

func upgrade(c *wire, target, protocol string) *wire {
	c.t.Helper()
	c.send(get(target, "allowed.test", "Connection: keep-alive, Upgrade", "Upgrade: "+protocol) + "early").wantStatus(http.StatusSwitchingProtocols)
	return c.expect("early").ping()
}

func TestUpgrades(t *testing.T) {
	w := newWorld(t, httpOrigin(t, switching))
	for _, protocol := range []string{"websocket", "SPDY/3.1"} {
		equal(t, "after a half-close", upgrade(w.dial(), "http://allowed.test/", protocol).closeWrite().readAll(), "bye")
		equal(t, "in a tunnel", upgrade(w.connect("allowed.test:80"), "/", protocol).closeWrite().readAll(), "bye")
	}
	testkit.Eventually(t, "upgraded connections end", func() bool { return w.open.Load() == 0 })
	w.dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusBadGateway)

	origin, _ := scripted(t, "HTTP/1.1 426 No\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nContent-Length: 2\r\n\r\nno")
	c := newWorld(t, origin).dial().send(get("http://allowed.test/", "x", "Connection: Upgrade", "Upgrade: websocket"))
	equal(t, "a refused upgrade", c.wantStatus(http.StatusUpgradeRequired), "no")
	c.send(get("http://denied.test/", "x")).wantStatus(http.StatusForbidden)
}

func TestFailuresAreInOurOwnWords(t *testing.T) {
	origin, _ := scripted(t, "not HTTP\r\n\r\n")
	body := newWorld(t, origin).dial().send(get("http://allowed.test/", "x")).wantStatus(http.StatusBadGateway)
	equal(t, "body", body, "egressbox: cannot reach allowed.test:80: the exchange failed\n")
}

func TestWholeHTTPSURLsAreVerified(t *testing.T) {
	w := newWorld(t, tlsOrigin(t, sayHost))
	w.setRules("allowed.test", "wrong.test")
	equal(t, "the right name", w.dial().send(get("https://allowed.test/", "x")).wantStatus(http.StatusOK), "hello allowed.test")
	contains(t, w.dial().send(get("https://wrong.test/", "x")).wantStatus(http.StatusBadGateway), "certificate is not trusted")
}

func TestHeadersAloneMakeNoWebSocket(t *testing.T) {
	origin, _ := scripted(t, "HTTP/1.1 200 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nContent-Length: 2\r\n\r\nno")
	c := newWorld(t, origin).dial()
	equal(t, "body", c.send(get("http://allowed.test/", "x")).wantStatus(http.StatusOK), "no")
	c.send(get("http://denied.test/", "x")).wantStatus(http.StatusForbidden)
}
