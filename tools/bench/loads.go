package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
)

// A destination holds all that can be worked out before the clock starts.
type destination struct {
	host    string
	address netip.Addr // zero on the proxied route
	hello   []byte
	source  net.IP // nil: the kernel chooses
}

func (c *client) prepare(host string, source net.IP) (destination, error) {
	var recorder helloRecorder
	_ = tls.Client(&recorder, &tls.Config{ServerName: host}).Handshake() // the recorder ends it
	to := destination{host: host, hello: recorder.hello, source: source}
	if c.proxy.IsValid() {
		return to, nil
	}
	resolver := net.DefaultResolver
	if source != nil {
		dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: source}}
		resolver = &net.Resolver{PreferGo: true, Dial: dialer.DialContext}
	}
	addresses, err := resolver.LookupNetIP(context.Background(), "ip4", host)
	if err == nil {
		to.address = addresses[0]
	}
	return to, err
}

type helloRecorder struct {
	net.Conn
	hello []byte
}

func (r *helloRecorder) Write(data []byte) (int, error) {
	r.hello = slices.Clone(data)
	return 0, io.ErrClosedPipe
}

func (c *client) dial(to destination, port uint16) (net.Conn, error) {
	address := c.proxy
	if !address.IsValid() {
		address = netip.AddrPortFrom(to.address, port)
	}
	dialer := net.Dialer{Deadline: c.deadline, KeepAlive: -1}
	if to.source != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: to.source}
	}
	conn, err := dialer.Dial("tcp", address.String())
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(c.deadline)
}

// tunnel returns a connection on which the origin has answered.
func (c *client) tunnel(to destination, w wish) (net.Conn, error) {
	conn, err := c.dial(to, 443)
	if err != nil {
		return nil, err
	}
	if err := c.greet(conn, to, w); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c *client) greet(conn net.Conn, to destination, w wish) error {
	if c.proxy.IsValid() {
		if _, err := fmt.Fprintf(conn, "CONNECT %s:443 HTTP/1.1\r\nHost: %[1]s:443\r\n%s\r\n", to.host, c.authorization); err != nil {
			return err
		}
		// The origin never speaks first, so the buffer can hold no more than the head.
		reply, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), &http.Request{Method: http.MethodConnect})
		if err != nil {
			return err
		}
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("CONNECT got %s", reply.Status)
		}
	}
	return exchangeWish(conn, to.hello, w)
}

func exchangeWish(conn net.Conn, hello []byte, w wish) error {
	if _, err := conn.Write(append(slices.Clip(hello), byte(w))); err != nil {
		return err
	}
	var echo [1]byte
	if _, err := io.ReadFull(conn, echo[:]); err != nil || wish(echo[0]) == w {
		return err
	}
	return errors.New("the answer is not the origin's")
}

func (c *client) visit(to destination) error {
	conn, err := c.tunnel(to, hangUp)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.ReadAll(conn)
	return err
}

// request keeps a connection for each worker. Like any client, it dials again if one that it has used is closed.
func (c *client) request(to destination, o order) (float64, error) {
	target := "/"
	if c.proxy.IsValid() {
		target = "http://" + to.host + "/"
	}
	head := fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\nAccept: */*\r\n%s\r\n", target, to.host, c.authorization)
	var conns [atOnce]net.Conn
	var readers [atOnce]bufio.Reader
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	return repeat(o, func(worker, _ int) (err error) {
		if conn := conns[worker]; conn != nil {
			if exchange(conn, &readers[worker], head) == nil {
				return nil
			}
			conn.Close()
		}
		if conns[worker], err = c.dial(to, 80); err != nil {
			return err
		}
		readers[worker].Reset(conns[worker])
		return exchange(conns[worker], &readers[worker], head)
	})
}

func exchange(conn net.Conn, reader *bufio.Reader, head []byte) error {
	if _, err := conn.Write(head); err != nil {
		return err
	}
	reply, err := http.ReadResponse(reader, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	size, err := io.Copy(io.Discard, reply.Body)
	if err == nil && (reply.StatusCode != http.StatusOK || size != bodySize) {
		return fmt.Errorf("GET got %s with %d bytes", reply.Status, size)
	}
	return err
}
