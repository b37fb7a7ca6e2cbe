package broker

import (
	"context"
	"fmt"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// Rehearse returns what would make [New] fail, short of running a command or calling GitHub.
// A variable is only a warning, since the run may be started with others.
func Rehearse(options Options) (warnings []string, faults config.Faults) {
	_, err := Hosts(options.Settings)
	faults.Add(err)
	b := &Broker{options: options}
	for _, entry := range options.Settings.Credentials {
		switch err := b.rehearse(entry); {
		case err == nil:
		case entry.From.Env != "":
			warnings = append(warnings, fmt.Sprintf("%s: %v", describe(entry), err))
		default:
			faults.Add(fmt.Errorf("%s: %w", describe(entry), err))
		}
	}
	return warnings, faults
}

func (b *Broker) rehearse(entry config.Credential) (err error) {
	switch from := entry.From; {
	case from.GitHubApp != nil:
		key, err := secret.ReadFile(from.GitHubApp.PrivateKeyFile, b.options.Trust)
		if err != nil {
			return fmt.Errorf("privateKeyFile: %w", err)
		}
		_, err = github.ParseKey(key)
		return err
	case len(from.Command) > 0:
		if _, err := (hosttrust.Host{Environ: b.options.Environ, Writable: b.options.Trust.CouldWrite}).Check(from.Command); err != nil {
			return fmt.Errorf("the command %q: %w", from.Command[0], err)
		}
	case from.Env != "" || from.File != "":
		_, err = b.load(context.Background(), entry)
	}
	return err
}
