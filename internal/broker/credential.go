package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/egressbox/egressbox/internal/broker/github"
	"github.com/egressbox/egressbox/internal/broker/secret"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/hosttrust"
)

type credential struct {
	config.Credential
	placeholder secret.Placeholder
	// One of these two is set.
	value string
	app   *github.App
}

func describe(entry config.Credential) string {
	if entry.Source == "" {
		return "credential " + entry.Env
	}
	return fmt.Sprintf("credential %s (%s)", entry.Env, entry.Source)
}

func (b *Broker) load(ctx context.Context, entry config.Credential) (*credential, error) {
	loaded := &credential{Credential: entry, placeholder: secret.NewPlaceholder()}
	if b.options.Shared {
		loaded.placeholder = secret.FixedPlaceholder(entry.Env)
	}
	var origin, text string
	var err error
	switch from := entry.From; {
	case from.GitHubApp != nil:
		loaded.app, err = b.openApp(ctx, from.GitHubApp)
		return loaded, err
	case from.Env != "":
		if origin, text = "the variable "+from.Env, b.getenv(from.Env); text == "" {
			err = errors.New("it is not set; export it before you start egressbox")
		}
	case from.File != "":
		var content []byte
		content, err = secret.ReadFile(from.File, b.options.Trust)
		origin, text = fmt.Sprintf("the file %q", from.File), string(content)
	case len(from.Command) > 0:
		origin = fmt.Sprintf("the command %q", from.Command[0])
		text, err = secret.Output(ctx, hosttrust.Host{Environ: b.options.Environ, Writable: b.options.Trust.CouldWrite}, from.Command)
	default:
		return nil, errors.New(`"from" names no source`)
	}
	if err == nil {
		loaded.value, err = secret.Clean(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return loaded, nil
}

func (b *Broker) openApp(ctx context.Context, source *config.GitHubApp) (*github.App, error) {
	key, err := secret.ReadFile(source.PrivateKeyFile, b.options.Trust)
	if err != nil {
		return nil, fmt.Errorf("privateKeyFile: %w", err)
	}
	var repositories []string
	for _, own := range b.actions.repositories {
		if own.host == githubHost && !slices.Contains(b.actions.untrusted, own) {
			repositories = append(repositories, own.path)
		}
	}
	return github.NewApp(ctx, github.AppOptions{
		AppID: source.AppID, InstallationID: source.InstallationID, PrivateKey: key,
		Repositories: repositories, Transport: b.options.Transport,
	})
}

// presented returns the credentials that may be swapped into a request, and that it asks for.
func (x *exchange) presented() []*credential {
	var found []*credential
	for _, c := range x.credentials {
		if x.request.URL.Scheme == "https" && matchesAny(c.Hosts, x.target) && c.placeholder.In(x.request.Header) {
			found = append(found, c)
		}
	}
	return found
}

// forward sends the request on, with secrets fit for the approved writes.
func (x *exchange) forward(approved []github.Write) (*http.Response, error) {
	var spellings []string
	for _, keeper := range x.options.Logins {
		if response, err := keeper.Exchange(x.request, x.target, x.next, x.options.Transport); response != nil || err != nil {
			return response, err
		}
		placeholder, token, err := keeper.Presented(x.request, x.target, x.options.Transport)
		if err != nil {
			return nil, err
		} else if token != "" {
			response, err := x.send(placeholder.Swap(x.request.Header, token))
			if err == nil && response.StatusCode == http.StatusUnauthorized {
				keeper.Rejected(token)
			}
			return response, err
		}
	}
	for _, c := range x.presented() {
		value := c.value
		if c.app != nil {
			var err error
			if value, err = c.app.Token(x.request.Context(), approved); err != nil {
				x.options.Notify(fmt.Sprintf("%s: %v", describe(c.Credential), err))
				return nil, fmt.Errorf("no token for %s", c.Env)
			}
		}
		spellings = append(spellings, c.placeholder.Swap(x.request.Header, value)...)
	}
	return x.send(spellings)
}

// send keeps the secrets, which the request holds in those spellings, out of the reply.
func (x *exchange) send(spellings []string) (*http.Response, error) {
	if len(spellings) == 0 {
		return x.next.RoundTrip(x.request)
	} else if x.request.Method == http.MethodTrace || x.request.Method == "TRACK" {
		return nil, refuse("%s would send the secret back", x.request.Method)
	}
	// A compressed reply could not be searched.
	x.request.Header.Set("Accept-Encoding", "identity")
	response, err := x.next.RoundTrip(x.request)
	if err != nil {
		// The error for a malformed reply quotes it.
		if masked := secret.MaskText(err.Error(), spellings); masked != err.Error() {
			return nil, errors.New(masked)
		}
		return nil, err
	}
	secret.Mask(response, spellings)
	return response, nil
}
