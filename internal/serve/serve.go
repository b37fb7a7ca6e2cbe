// Package serve assembles `egressbox serve`.
package serve

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/doctor"
	"github.com/egressbox/egressbox/internal/run"
	"github.com/egressbox/egressbox/internal/server"
)

// Options is what `egressbox serve` was asked to do.
type Options struct {
	Listen  string
	Flags   config.Flags
	Version string
	// Notify writes a line for the operator.
	Notify func(string)
}

// Run serves until SIGINT or SIGTERM.
func Run(options Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	scope, err := loadWithoutProject(options.Flags)
	if err != nil {
		return err
	}
	for _, notice := range scope.Settings.Notices {
		options.Notify(notice)
	}
	editor, err := scope.Editor()
	if err != nil {
		return err
	}
	state := doctor.FindState(scope)
	options.Notify(state.Summary)
	api, err := server.Start(server.Options{
		StateDir: scope.Dirs.State, Listen: options.Listen, Version: options.Version, Rules: savedRules{editor},
		Backend: func() server.Backend {
			return server.Backend{Name: string(state.Backend), Usable: state.Usable, Detail: state.Summary}
		},
	})
	if err != nil {
		return err
	}
	options.Notify("listening on " + api.URL() + "; sign in at " + api.SignInLink())
	select {
	case <-ctx.Done():
		return api.Close()
	case <-api.Done():
		return errors.Join(errors.New("the API has stopped"), api.Close())
	}
}

// loadWithoutProject ignores the folder that serve happens to be started in.
func loadWithoutProject(flags config.Flags) (*run.Scope, error) {
	place, err := run.Locate("", flags)
	if err != nil {
		return nil, err
	}
	place.Request.Project = ""
	settings, err := config.Load(place.Request)
	return &run.Scope{Place: place, Settings: settings}, err
}
