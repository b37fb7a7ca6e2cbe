// Package sharedproxy is the proxy of `egressbox serve`: one port, with a way out of its own for each client.
package sharedproxy

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
	"github.com/egressbox/egressbox/proxy"
)

// A Server serves every client.
type Server struct {
	listener net.Listener
	gate     *proxy.Gate
	clients  *clients
	// strangers records what happens to a connection before it has said whose it is.
	strangers *events.Recorder
	notify    func(string)

	stopFollowing func()
}

// Options say what a [Server] works with.
type Options struct {
	Scope *workspace.Scope
	API   *api.Server
	// Notify must not wait.
	Notify func(string)
	// Lines may be nil.
	Lines *events.Lines
}

// Listen takes the port, and follows the settings and the tokens until [Server.Drain].
func Listen(listen string, options Options) (_ *Server, err error) {
	scope, server, notify := options.Scope, options.API, options.Notify
	address, err := api.ChooseAddress(listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give --proxy-listen a HOST:PORT such as 127.0.0.1:3128", listen, err)
	}
	if len(withTokens(scope.Settings.Clients)) == 0 && !address.Addr().IsLoopback() {
		return nil, fmt.Errorf(`anyone who reaches %s could use the proxy; add "clients" with tokens to %s, or listen on 127.0.0.1`,
			address, scope.Settings.Files.User)
	}
	s := &Server{notify: notify}
	if s.clients, err = newClients(options, []uint16{server.Address().Port(), address.Port()}); err != nil {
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
	s.strangers, _ = s.clients.newRecorder("shared-proxy", notify)
	s.gate = proxy.NewGate(s.clients.choose, nil)
	s.gate.SetReportFrom(s.recordStranger)
	s.gate.SetNotify(notify)

	var following context.Context
	following, s.stopFollowing = context.WithCancel(context.Background())
	go scope.Settings.Watch(following, func(*config.Settings, error) { s.reload(editedSettings) }, notify)
	go watch(following, s.clients.secretsAsRead, func() { s.reload(editedSecret) })
	s.notify(fmt.Sprintf("shared proxy on %s for %s", address, s.clients.summary()))
	return s, nil
}

func (s *Server) recordStranger(event policy.Event, from policy.Origin, user string) {
	if event.Reason == policy.ReasonWrongToken {
		event.Detail = s.clients.describeWrongToken(user, from)
	}
	s.strangers.Record(event, from)
}

// Serve returns nil after [Server.Drain].
func (s *Server) Serve() error {
	if err := s.gate.Serve(s.listener); err != nil {
		return fmt.Errorf("the shared proxy has stopped: %w", err)
	}
	return nil
}

// Reload reads the settings and the tokens again, even from where a sandbox could write.
func (s *Server) Reload() { s.reload(hangUp) }

func (s *Server) reload(why cause) {
	if err := s.clients.reload(why); err != nil {
		s.notify("keeping the last good rules, clients and tokens: " + err.Error())
	} else {
		s.notify("reloaded; the shared proxy serves " + s.clients.summary())
	}
}

// Drain stops listening, and waits for what is open until limit has passed or
// another signal comes. Reloads still take effect meanwhile.
func (s *Server) Drain(limit time.Duration, stops <-chan os.Signal) {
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
	s.strangers.Close()
}
