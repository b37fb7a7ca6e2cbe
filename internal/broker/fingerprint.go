package broker

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

// Files returns the paths that a shared broker reads.
func Files(settings *config.Settings) (paths []string) {
	if settings.Authority != nil {
		paths = append(paths, settings.Authority.CertificateFile, settings.Authority.KeyFile)
	}
	for _, entry := range settings.Credentials {
		if app := entry.From.GitHubApp; app != nil {
			paths = append(paths, app.PrivateKeyFile)
		} else if entry.From.File != "" {
			paths = append(paths, entry.From.File)
		}
	}
	return paths
}

// Fingerprint differs if a shared broker has to be made anew, because [Broker.Apply] cannot
// bring it up to date. It covers the content of [Files]. What is at fault is for [New] to say.
func Fingerprint(settings *config.Settings) [sha256.Size]byte {
	var hosts []string
	actions, fault := newActionPolicy(Options{Settings: settings})
	for _, rule := range interceptedHosts(settings, actions) {
		hosts = append(hosts, rule.String())
	}
	slices.Sort(hosts)
	text := fmt.Appendf(nil, "%q %v\n", slices.Compact(hosts), fault)
	if actions != nil {
		text = fmt.Appendf(text, "%t %q\n", actions.readOnly, actions.repositories)
	}
	for _, entry := range settings.Credentials {
		text = fmt.Appendf(text, "%q %q %q %q %q %v\n", entry.Env, entry.Hosts, entry.From.Env, entry.From.File, entry.From.Command, entry.From.GitHubApp)
	}
	for _, path := range Files(settings) {
		content, _ := secret.ReadFile(path, hosttrust.Record{})
		text = fmt.Appendf(text, "%q\n", content)
	}
	return sha256.Sum256(text)
}
