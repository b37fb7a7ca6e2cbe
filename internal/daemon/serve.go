// Package daemon assembles `egressbox serve`: the API, and the shared proxy.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/daemon/sharedproxy"
	"github.com/egressbox/egressbox/internal/events"
	"github.com/egressbox/egressbox/internal/events/queue"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/workspace"
)

// DefaultDrain ends within the 30 seconds that Kubernetes gives a pod by default.
const DefaultDrain = 25 * time.Second

const flushTimeout = 2 * time.Second

// Options is what `egressbox serve` was asked to do.
type Options struct {
	Listen string
	// ProxyListen is the shared proxy's address. If it is empty, there is none.
	ProxyListen string
	// Drain is how long the shared proxy's transfers may go on after SIGTERM.
	Drain time.Duration
	// AuditLines, if set, gets the shared proxy's audit lines too.
	AuditLines io.Writer
	Flags      config.Flags
	Version    string
	// Notify writes a line for the operator.
	Notify func(string)
	// NotifiesTerminal says that a person reads those lines, and not a log.
	NotifiesTerminal bool
}

// Run serves until SIGINT or SIGTERM.
func Run(options Options) error {
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(hangups, syscall.SIGHUP)
	// Losing the reader of standard error is no reason to cut every tunnel.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Nor may a reader that stalls hold up a reload or a connection.
	var lines queue.Queue
	defer lines.Flush(context.Background(), flushTimeout)
	write := options.Notify
	options.Notify = func(line string) { lines.Add(queue.Notice, func() { write(line) }) }
	lines.Dropped = func(count int) { write(fmt.Sprintf("%d lines were dropped, because nothing read them", count)) }

	scope, err := workspace.LoadWithoutProject(options.Flags)
	if err != nil {
		return err
	}
	for _, notice := range scope.Settings.Notices {
		options.Notify(notice)
	}
	server, err := startAPI(scope, options)
	if err != nil {
		return err
	}
	var auditLines *events.Lines
	if options.AuditLines != nil {
		auditLines = events.NewLines(options.AuditLines)
		defer auditLines.Flush()
	}
	var shared *sharedproxy.Server
	if options.ProxyListen != "" {
		shared, err = sharedproxy.Listen(options.ProxyListen, sharedproxy.Options{Scope: scope, API: server, Notify: options.Notify, Lines: auditLines})
	}
	if err != nil {
		return errors.Join(err, server.Close())
	}
	options.Notify("listening on " + server.URL() + "; sign in at " + whereToSignIn(server, options))

	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	go func() {
		select {
		case <-stops:
			stop(nil)
		case <-server.Done():
			stop(errors.New("the API has stopped"))
		}
	}()
	go answerHangups(hangups, shared, options.Notify)
	if shared != nil {
		go func() { stop(shared.Serve()) }()
	}
	<-ctx.Done()
	if shared != nil {
		shared.Drain(options.Drain, stops)
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		err = cause
	}
	return errors.Join(err, server.Close())
}

// whereToSignIn keeps the link from whoever reads a log. A container's terminal is logged too.
func whereToSignIn(server *api.Server, options Options) string {
	if options.NotifiesTerminal && options.ProxyListen == "" {
		return server.SignInLink()
	}
	return "the link that `egressbox approvals link` prints"
}

func answerHangups(hangups <-chan os.Signal, shared *sharedproxy.Server, notify func(string)) {
	for range hangups {
		if shared == nil {
			notify("nothing to reload: runs follow the settings by themselves")
		} else {
			shared.Reload()
		}
	}
}

func startAPI(scope *workspace.Scope, options Options) (*api.Server, error) {
	editor, err := scope.Editor()
	if err != nil {
		return nil, err
	}
	backend, isProxy := findBackend(scope), options.ProxyListen != ""
	if backend.Usable || !isProxy {
		options.Notify(backend.Detail)
	}
	return api.Start(api.Options{
		StateDir: scope.Dirs.State, Listen: options.Listen, Version: options.Version, Rules: savedRules{scope, editor}, Backend: backend, IsProxy: isProxy,
		Notify: options.Notify,
	})
}

// findBackend starts a real sandbox, unless the settings switch it off.
func findBackend(scope *workspace.Scope) api.Backend {
	wanted := scope.Settings.Isolation.Backend
	if why := launch.WhySwitchedOff(scope.Settings); why != "" {
		return api.Backend{Name: string(wanted), Detail: "sandbox switched off: " + why}
	}
	found, err := launch.RunProbe(scope, wanted)
	if err != nil {
		return api.Backend{Name: string(wanted), Detail: "sandbox unavailable; for the cause and the fix, run: egressbox doctor"}
	}
	return api.Backend{Name: string(found.Backend), Usable: true, Detail: "sandbox on (" + string(found.Backend) + ")"}
}
