package testnet

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
)

// Greeting is the body with which [Host.Web] answers.
const Greeting = "hello from the far side\n"

// OnFarSide runs work in the far network namespace. Sockets that it opens and
// processes that it starts, such as sshd, stay there. It must not call t.Fatal.
func OnFarSide(t T, work func() error) {
	t.Helper()
	need(t)
	must(t, onFarSide(work))
}

// Address returns NAME:PORT.
func (h *Host) Address(port uint16) string { return fmt.Sprintf("%s:%d", h.Name, port) }

// Web answers every request on ports 80 and 443 with [Greeting].
func (h *Host) Web() *Host {
	h.t.Helper()
	greet := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, Greeting) })
	return h.HTTP(80, greet).HTTPS(443, greet)
}

// HTTP serves handler on a port, by HTTP/1.1 and by HTTP/2 with prior knowledge.
func (h *Host) HTTP(port uint16, handler http.Handler) *Host {
	h.t.Helper()
	for _, listener := range h.Listen(port) {
		server := h.httpServer(handler)
		go func() { _ = server.Serve(listener) }()
	}
	return h
}

// HTTPS serves handler on a port, by HTTP/1.1 and HTTP/2, as [Host.TLSConfig] describes.
func (h *Host) HTTPS(port uint16, handler http.Handler) *Host {
	h.t.Helper()
	for _, listener := range h.Listen(port) {
		server := h.httpServer(handler)
		server.TLSConfig = h.TLSConfig()
		go func() { _ = server.ServeTLS(listener, "", "") }()
	}
	return h
}

func (h *Host) httpServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !h.unrecorded {
				registry.Lock()
				h.record.Requests = append(h.record.Requests, r.Method+" "+r.Host+r.URL.RequestURI())
				registry.Unlock()
			}
			handler.ServeHTTP(w, r)
		}),
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: defaultTimeout,
		ErrorLog:          log.New(io.Discard, "", 0), // tests cut handshakes short on purpose
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	h.t.Cleanup(func() { _ = server.Close() })
	return server
}

// TLSConfig presents a trusted certificate for whatever name the client asks
// for, as a shared front end would, and for the host's addresses.
func (h *Host) TLSConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		names := []string{h.Name, h.IPv4.String(), h.IPv6.String()}
		if hello.ServerName != "" {
			names = append(names, hello.ServerName)
		}
		return issue(names)
	}}
}

// TCP calls handle for each connection to a port, and closes the connection
// when handle returns or the test ends.
func (h *Host) TCP(port uint16, handle func(*net.TCPConn)) *Host {
	h.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	h.t.Cleanup(cancel)
	for _, listener := range h.Listen(port) {
		go func() {
			for {
				conn, err := listener.AcceptTCP()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
					handle(conn)
				}()
			}
		}()
	}
	return h
}

// Echo is a handler for [Host.TCP] that sends back all that it gets.
func Echo(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// UDP answers each datagram to a port with what reply returns, unless that is nil.
func (h *Host) UDP(port uint16, reply func(datagram []byte) []byte) *Host {
	h.t.Helper()
	for _, addr := range []netip.Addr{h.IPv4, h.IPv6} {
		var conn *net.UDPConn
		OnFarSide(h.t, func() (err error) {
			conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			return err
		})
		h.t.Cleanup(func() { _ = conn.Close() })
		go func() {
			buffer := make([]byte, 1<<16)
			for {
				size, client, err := conn.ReadFromUDPAddrPort(buffer)
				if err != nil {
					return
				}
				if answer := reply(buffer[:size]); answer != nil {
					_, _ = conn.WriteToUDPAddrPort(answer, client)
				}
			}
		}()
	}
	return h
}

// Listen returns a listener for each of the host's addresses. They close when the test ends.
func (h *Host) Listen(port uint16) []*net.TCPListener {
	h.t.Helper()
	var listeners []*net.TCPListener
	for _, addr := range []netip.Addr{h.IPv4, h.IPv6} {
		var listener *net.TCPListener
		OnFarSide(h.t, func() (err error) {
			listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			return err
		})
		h.t.Cleanup(func() { _ = listener.Close() })
		listeners = append(listeners, listener)
	}
	return listeners
}
