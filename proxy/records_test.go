package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func TestAnInterceptedRequestKeepsItsVersion(t *testing.T) {
	w := newWorld(t, tlsOrigin(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }), intercepting)
	equal(t, "from HTTP/2", bodyOf(must(w.client().Get("https://allowed.test/"))), "HTTP/2.0")
	c := secured(w.connect("allowed.test:443"), "allowed.test")
	equal(t, "from HTTP/1.1", c.send(get("/", "allowed.test")).wantStatus(http.StatusOK), "HTTP/1.1")
}

// The origin sends each part only when the client has the one before, so a record that was held back would hang this.
func TestRecordsAreNotHeldBack(t *testing.T) {
	const parts = 40 // TLS starts with short records
	var whole strings.Builder
	for i := 0; whole.Len() < parts*3*fullRecord; i++ {
		fmt.Fprintln(&whole, i)
	}
	for _, size := range []int{1, fullRecord, 3 * fullRecord} {
		body, arrived := whole.String()[:parts*size], make(chan struct{}, parts)
		w := newWorld(t, tlsOrigin(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			for part := range parts {
				_, _ = w.Write([]byte(body[part*size:][:size]))
				w.(http.Flusher).Flush()
				select {
				case <-arrived:
				case <-r.Context().Done():
				}
			}
		}), intercepting)
		c := secured(w.connect("allowed.test:443"), "allowed.test").send(get("/", "allowed.test", "Connection: close"))
		response, got := must(http.ReadResponse(c.reader, nil)), make([]byte, size)
		for part := range parts {
			must(io.ReadFull(response.Body, got))
			equal(t, "a part is as it was sent", string(got) == body[part*size:][:size], true)
			arrived <- struct{}{}
		}
		equal(t, "the rest", bodyOf(response), "")
	}
}

func TestALongInterceptedDownloadArrivesWhole(t *testing.T) {
	var body strings.Builder
	for i := 0; body.Len() < 30*batchSize; i++ {
		fmt.Fprintln(&body, i)
	}
	w := newWorld(t, tlsOrigin(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body.String()) }), intercepting)
	c := secured(w.connect("allowed.test:443"), "allowed.test")
	for _, connection := range []string{"keep-alive", "close"} {
		equal(t, "whole", c.send(get("/", "allowed.test", "Connection: "+connection)).wantStatus(http.StatusOK) == body.String(), true)
	}
}
