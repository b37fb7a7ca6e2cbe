package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/broker/github"
)

const lookUpTimeout = 15 * time.Second

// An ownRead is a request that egressbox makes to the forge, to learn what the sandbox's does not show.
type ownRead struct {
	method string
	path   []string
	query  url.Values
	body   []byte
	// mediaType is plain JSON's if empty.
	mediaType string
	// access is what an App's token must be fit for, beyond reading.
	access []github.Write
}

// lookUp sends a read with the request's own credentials, and decodes the reply into found.
func (x *exchange) lookUp(read ownRead, found any) error {
	ctx, cancel := context.WithTimeout(x.request.Context(), lookUpTimeout)
	defer cancel()
	own := *x
	own.request = x.request.Clone(ctx)
	own.request.Method = read.method
	own.request.URL = &url.URL{
		Scheme: x.request.URL.Scheme, Host: x.request.URL.Host, Path: "/" + strings.Join(read.path, "/"), RawQuery: read.query.Encode(),
	}
	mediaType := cmp.Or(read.mediaType, "application/json")
	own.request.Header = http.Header{
		"Authorization": slices.Clone(x.request.Header.Values("Authorization")), "User-Agent": {"egressbox"},
		"Accept": {mediaType}, "Content-Type": {mediaType}, "Accept-Encoding": {"identity"},
	}
	own.setBody(read.body)
	response, err := own.forward(read.access)
	if err != nil {
		return errors.New("the forge could not be asked") // the cause may tell of the host
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the forge answered the look-up with status %d", response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxJSONBody)).Decode(found) != nil {
		return errors.New("the forge's answer to the look-up cannot be read")
	}
	return nil
}
