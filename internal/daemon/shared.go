package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/run"
	"github.com/egressbox/egressbox/proxy"
)

// A sharedProxy is one port that serves every client.
type sharedProxy struct {
	listener net.Listener
	gate     *proxy.Gate
	clients  *clients
	// doorstep records what happens to a connection before it has said whose it is.
	doorstep *egress.Egress
	notify   func(string)

	stopFollowing func()
}

func startSharedProxy(scope *run.Scope, options Options, server *api.Server) (_ *sharedProxy, err error) {
	address, err := api.ChooseAddress(options.ProxyListen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give --proxy-listen a HOST:PORT such as 127.0.0.1:3128", options.ProxyListen, err)
	}
	if len(scope.Settings.Clients) == 0 && !address.Addr().IsLoopback() {
		return nil, fmt.Errorf(`anyone who reaches %s could use the proxy; add "clients" with tokens to %s, or listen on 127.0.0.1`,
			address, scope.Settings.Files.User)
	}
	s := &sharedProxy{notify: options.Notify}
	if s.clients, err = newClients(scope, []uint16{server.Address().Port(), address.Port()}, options.Notify); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.clients.close()
		}
	}()
	// Runs learn of the port before anything can connect to it.
	if err := server.AnnounceProxy(address.Port()); err != nil {
		return nil, fmt.Errorf("cannot tell runs where the proxy listens: %w", err)
	}
	if s.listener, err = api.Bind(address, "--proxy-listen"); err != nil {
		return nil, err
	}
	s.doorstep, err = egress.New(egress.Options{
		Settings: &config.Settings{Approvals: config.Approvals{Policy: config.AskNever}},
		Dirs:     scope.Dirs, Sandbox: describe("shared-proxy"), Notify: options.Notify,
	})
	if err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	s.gate = proxy.NewGate(s.clients.choose, s.doorstep.Report)

	var following context.Context
	following, s.stopFollowing = context.WithCancel(context.Background())
	go scope.Settings.Watch(following, func(*config.Settings, error) { s.reportReload(s.clients.follow()) })
	s.notify(fmt.Sprintf("shared proxy on %s for %s", address, s.clients.summary()))
	return s, nil
}

func (s *sharedProxy) serve() error {
	if err := s.gate.Serve(s.listener); err != nil {
		return fmt.Errorf("the shared proxy has stopped: %w", err)
	}
	return nil
}

func (s *sharedProxy) reportReload(err error) {
	if err != nil {
		s.notify("keeping the last good rules, clients and tokens: " + err.Error())
	} else {
		s.notify("reloaded; the shared proxy serves " + s.clients.summary())
	}
}

// drain stops listening, and waits for what is open until limit has passed or
// another signal comes. Reloads still take effect meanwhile.
func (s *sharedProxy) drain(limit time.Duration, stops <-chan os.Signal) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	go func() {
		select {
		case <-stops:
			cancel()
		case <-ctx.Done():
		}
	}()
	s.notify(fmt.Sprintf("draining for up to %s; signal again to stop at once", limit))
	if s.gate.Shutdown(ctx) != nil {
		s.notify("cut the connections that were still open")
	}
	s.stopFollowing()
	s.clients.close()
	s.doorstep.Close()
}
