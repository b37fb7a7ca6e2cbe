package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

func (c *client) download(to destination, duration time.Duration) (float64, error) {
	conn, err := c.tunnel(to, flood)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return readRate(conn, duration)
}

func readRate(stream io.Reader, duration time.Duration) (float64, error) {
	buffer, started := make([]byte, len(floodChunk)), time.Now()
	total, err := readUntil(stream, buffer, started.Add(duration))
	return float64(total) / time.Since(started).Seconds(), err
}

func readUntil(stream io.Reader, buffer []byte, end time.Time) (total int, _ error) {
	for time.Now().Before(end) {
		n, err := stream.Read(buffer)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// downloadMany has one clock for all its streams, or one that began late would have the machine to itself.
func (c *client) downloadMany(to destination, duration time.Duration) (float64, error) {
	var total atomic.Int64
	var streams errgroup.Group
	started := time.Now()
	for range atOnce {
		streams.Go(func() error {
			conn, err := c.tunnel(to, flood)
			if err != nil {
				return err
			}
			defer conn.Close()
			got, err := readUntil(conn, make([]byte, len(floodChunk)), started.Add(duration))
			total.Add(int64(got))
			return err
		})
	}
	err := streams.Wait()
	return float64(total.Load()) / time.Since(started).Seconds(), err
}

// upload stops the clock when the origin has it all, so that no buffer counts as speed.
func (c *client) upload(to destination, duration time.Duration) (float64, error) {
	conn, err := c.tunnel(to, swallow)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	chunk, total, started := make([]byte, len(floodChunk)), 0, time.Now()
	for wish(chunk[0]) != swallow {
		if time.Since(started) >= duration {
			chunk[0] = byte(swallow)
		}
		if _, err := conn.Write(chunk); err != nil {
			return 0, err
		}
		total += len(chunk)
	}
	_, err = io.ReadFull(conn, chunk[:1])
	return float64(total) / time.Since(started).Seconds(), err
}

// fetch fails if it is in a sandbox and was not intercepted.
func (c *client) fetch(o order) (float64, error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(o.Load == fetchHTTP1)
	transport.Protocols.SetHTTP2(o.Load == fetchHTTP2)
	if c.proxy.IsValid() {
		transport.Proxy = http.ProxyFromEnvironment
	}
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+o.Host+"/file", nil)
	if err != nil {
		return 0, err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	issuer := reply.TLS.PeerCertificates[0].Issuer
	if isOurs := slices.Contains(issuer.Organization, "egressbox"); reply.StatusCode != http.StatusOK || isOurs != (os.Getenv("EGRESSBOX_RUN") != "") {
		return 0, fmt.Errorf("GET got %s, under a certificate from %q", reply.Status, issuer)
	}
	return readRate(reply.Body, o.Duration)
}
