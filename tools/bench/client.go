package main

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	clientName = "bench-client"
	atOnce     = 8
	// patience is how long an order may take, beyond its duration.
	patience = 20 * time.Second
)

// A route is how the client reaches a host.
type route string

const (
	proxied  route = "proxied"  // through HTTP_PROXY
	straight route = "straight" // whatever the variables say
)

// A load is a kind of work. Its answer is a rate: bytes a second for a stream, else times a second.
type load string

const (
	download      load = "download"
	downloadMany  load = "downloads"
	upload        load = "upload"
	fetchHTTP1    load = "https" // a download in real TLS
	fetchHTTP2    load = "h2"
	connect       load = "connect"
	visitNames    load = "names" // each connection goes to a new name
	keepOpen      load = "tunnels"
	keepOpenApart load = "clients" // each looks the host up, and connects, from an address of its own
	checkOpen     load = "check"   // the tunnels that were kept open still work
	request       load = "request"
)

// An order runs for Count times if that is set, else for Duration.
type order struct {
	Load     load
	Host     string
	Count    int
	Duration time.Duration
}

func (o order) isOver(done int, started time.Time) bool {
	return o.Count > 0 && done >= o.Count || o.Count == 0 && time.Since(started) >= o.Duration
}

type answer struct {
	Rate  float64
	Error string
}

type client struct {
	proxy         netip.AddrPort // zero on the straight route
	authorization string
	deadline      time.Time
	open          []net.Conn
}

// serveAsClient is the program that runs in, or beside, each contestant.
func serveAsClient(way route) error {
	var c client
	if way == proxied {
		proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
		if err != nil || proxy.Port() == "" {
			return errors.New("HTTP_PROXY holds no address")
		}
		address, err := net.ResolveTCPAddr("tcp4", proxy.Host)
		if err != nil {
			return err
		}
		c.proxy = address.AddrPort()
		if password, ok := proxy.User.Password(); ok {
			c.authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
		}
	}
	return serveOrders(c.carryOut)
}

// serveOrders says with its first answer that it is ready.
func serveOrders(carryOut func(order) (float64, error)) error {
	orders, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var last answer
	for {
		if err := answers.Encode(last); err != nil {
			return err
		}
		var next order
		if err := orders.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		rate, err := carryOut(next)
		if last = (answer{Rate: rate}); err != nil {
			last = answer{Error: err.Error()}
		}
	}
}

func (c *client) carryOut(o order) (float64, error) {
	c.deadline = time.Now().Add(o.Duration + patience)
	to, err := c.prepare(o.Host, nil)
	if err != nil {
		return 0, err
	}
	switch o.Load {
	case download:
		return c.download(to, o.Duration)
	case downloadMany:
		return c.downloadMany(to, o.Duration)
	case upload:
		return c.upload(to, o.Duration)
	case fetchHTTP1, fetchHTTP2:
		return c.fetch(o)
	case connect:
		return repeat(o, func(_, _ int) error { return c.visit(to) })
	case visitNames:
		return repeat(o, func(_, i int) error {
			named, err := c.prepare(fmt.Sprintf("name%d.%s", i, o.Host), nil)
			if err != nil {
				return err
			}
			return c.visit(named)
		})
	case keepOpen:
		c.open = make([]net.Conn, o.Count)
		return repeat(o, func(_, i int) (err error) {
			c.open[i], err = c.tunnel(to, stayOpen)
			return err
		})
	case keepOpenApart:
		c.open = make([]net.Conn, o.Count)
		return repeat(o, func(_, i int) error {
			source := sources.Addr().As4()
			binary.BigEndian.PutUint16(source[2:], uint16(i+1))
			own, err := c.prepare(o.Host, source[:])
			if err == nil {
				c.open[i], err = c.tunnel(own, stayOpen)
			}
			return err
		})
	case checkOpen:
		return repeat(o, func(_, i int) error {
			return errors.Join(c.open[i].SetDeadline(c.deadline), exchangeWish(c.open[i], nil, stayOpen))
		})
	case request:
		return c.request(to, o)
	}
	return 0, fmt.Errorf("there is no load %q", o.Load)
}

// repeat runs work from several workers at once, and returns how often it ended in a second.
func repeat(o order, work func(worker, i int) error) (float64, error) {
	var begun, done atomic.Int64
	group, ctx := errgroup.WithContext(context.Background())
	started := time.Now()
	for worker := range atOnce {
		group.Go(func() error {
			for ctx.Err() == nil {
				i := int(begun.Add(1)) - 1
				if o.isOver(i, started) {
					break
				}
				if err := work(worker, i); err != nil {
					return fmt.Errorf("after %d in %.1f s: %w", done.Load(), time.Since(started).Seconds(), err)
				}
				done.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(started).Seconds(), err
}
