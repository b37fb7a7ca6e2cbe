package proxy

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
)

// maxPhraseLength has room for two names of the greatest length.
const maxPhraseLength = 800

// asPhrase makes text safe in a status line or on a terminal.
func asPhrase(text string) string {
	text = strings.Map(func(char rune) rune {
		if char < ' ' || char > '~' {
			return '?'
		}
		return char
	}, text)
	return text[:min(len(text), maxPhraseLength)]
}

// setStatus has the answer to request carry status, such as "403 Forbidden (why)". Most
// clients print nothing else of a refusal, and net/http has no way to set the phrase.
func setStatus(request *http.Request, status string) {
	if c, ok := request.Context().Value(clientKey{}).(*client); ok && request.ProtoMajor == 1 && len(status) > len("403 ") {
		c.status.Store(new(asPhrase(status)))
	}
}

// writeWithStatus writes data, with the status that was set if data starts that response.
func (c *client) writeWithStatus(to io.Writer, data []byte) (int, error) {
	const start = len("HTTP/1.1 ")
	status := c.status.Load()
	if status == nil || !bytes.HasPrefix(data, []byte("HTTP/1.")) {
		return to.Write(data)
	}
	end := bytes.IndexByte(data, '\r')
	if end < start || !bytes.HasPrefix(data[start:], []byte((*status)[:len("403 ")])) {
		return to.Write(data) // "100 Continue" may come first.
	}
	c.status.Store(nil)
	if _, err := to.Write(slices.Concat(data[:start], []byte(*status), data[end:])); err != nil {
		return 0, err
	}
	return len(data), nil
}

// A secureClient is an intercepted client that speaks HTTP/1.
type secureClient struct{ *tls.Conn }

func (s secureClient) Write(data []byte) (int, error) {
	return clientOf(s).writeWithStatus(s.Conn, data)
}
