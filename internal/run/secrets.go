package run

import (
	"context"
	"errors"
	"os"

	"github.com/egressbox/egressbox/internal/broker"
)

// bundlePath is where a sandbox finds the certificates to trust.
const bundlePath = "/run/egressbox/ca-bundle.pem"

// openBroker returns nil if the settings intercept nothing.
func (r *run) openBroker() (secrets *broker.Broker, err error) {
	if !broker.Needed(r.Settings) {
		return nil, nil
	}
	err = r.untilSignal(func(ctx context.Context) (err error) {
		secrets, err = broker.New(ctx, broker.Options{
			Settings: r.Settings, Project: r.Project.Root, Remotes: r.Project.Remotes(), Environ: r.Request.Env,
			Confirm: r.egress.Confirm, Report: r.egress.Report, Transport: r.egress.Transport(), Writable: r.sandboxCanWrite,
			DoubtRemotes: r.view != nil && r.view.GitConfigWasWritable(),
			Notify:       func(line string) { r.notices.warn(line) },
		})
		return err
	})
	if secrets != nil {
		r.atExit(func() {
			if err := secrets.Close(); err != nil {
				r.notices.warn(err.Error())
			}
		})
	}
	return secrets, err
}

// writeBundle is for a command that sees the host's own files.
func (r *run) writeBundle(secrets *broker.Broker) (path string, err error) {
	file, err := os.CreateTemp("", "egressbox-ca-*.pem")
	if err != nil {
		return "", err
	}
	r.atExit(func() { os.Remove(file.Name()) })
	_, err = file.Write(secrets.Bundle())
	return file.Name(), errors.Join(err, file.Close())
}
