package secret

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
)

// MinSearchLength is the shortest secret that is searched for. A shorter one would be found in innocent text.
const MinSearchLength = 8

const maskBufferSize = 32 << 10

// Mask overwrites the secrets with asterisks in a response's headers, body and
// trailers. Lengths stay as they are, and the body still streams.
func Mask(response *http.Response, secrets []string) {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return len(secret) < MinSearchLength })
	maskHeader(response.Header, secrets)
	// After a switch of protocols, the body is the connection itself.
	if len(secrets) == 0 || response.StatusCode == http.StatusSwitchingProtocols || response.Body == http.NoBody {
		return
	}
	body := &maskedBody{ReadCloser: response.Body, atEnd: func() { maskHeader(response.Trailer, secrets) }}
	for _, secret := range secrets {
		body.secrets = append(body.secrets, []byte(secret))
	}
	response.Body = body
}

// MaskText overwrites the secrets in text.
func MaskText(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, strings.Repeat("*", len(secret)))
	}
	return text
}

func maskHeader(header http.Header, secrets []string) {
	for _, values := range header {
		for i, value := range values {
			values[i] = MaskText(value, secrets)
		}
	}
}

type maskedBody struct {
	io.ReadCloser
	secrets [][]byte
	atEnd   func()

	buffer []byte
	// ready can be handed out; held follows it in buffer, and may be the start of a secret.
	ready, held []byte
	err         error
}

func (b *maskedBody) Read(into []byte) (int, error) {
	for len(b.ready) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		b.fill()
	}
	n := copy(into, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

func (b *maskedBody) fill() {
	b.buffer = append(b.buffer[:0], b.held...)
	if len(b.buffer) == cap(b.buffer) {
		b.buffer = slices.Grow(b.buffer, maskBufferSize)
	}
	var n int
	n, b.err = b.ReadCloser.Read(b.buffer[len(b.buffer):cap(b.buffer)])
	data := b.buffer[:len(b.buffer)+n]
	for _, secret := range b.secrets {
		if bytes.Contains(data, secret) {
			copy(data, bytes.ReplaceAll(data, secret, bytes.Repeat([]byte{'*'}, len(secret))))
		}
	}
	cut := len(data)
	if b.err == nil {
		cut = b.startOfPartialSecret(data)
	} else {
		b.atEnd()
	}
	b.ready, b.held = data[:cut], data[cut:]
}

// startOfPartialSecret holds back as little as it can, so that an event that ends in a newline is never delayed.
func (b *maskedBody) startOfPartialSecret(data []byte) int {
	cut := len(data)
	for _, secret := range b.secrets {
		for start := max(0, len(data)-len(secret)+1); start < cut; start++ {
			if bytes.HasPrefix(secret, data[start:]) {
				cut = start
			}
		}
	}
	return cut
}
