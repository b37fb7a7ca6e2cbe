package proxy

import (
	"time"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// What a client can make the proxy hold, and for how long.
const (
	maxConnections      = 16384
	maxHandshakes       = 2048     // connections part-way through a first head, greeting or hello
	maxHeadSize         = 64 << 10 // a request's head, or a TLS hello with its records
	maxResponseHead     = 1 << 20
	maxPooled           = 256  // idle connections to the remote end, in one pool
	pools               = 2    // one that keeps to HTTP/1, and one for the rest
	maxLookups          = 1024 // in flight; a further request gets 503
	maxCachedNames      = 4096 // a full cache is emptied
	maxAddresses        = 32   // of one name; the rest are not tried
	maxDialledAddresses = 2048 // remembered at least, and twice that at most
	maxNamesOfAddress   = 8    // the oldest counts again once its name is dialled
	dialledLifetime     = time.Hour
	handshakeTimeout    = 30 * time.Second
	lookupTimeout       = 15 * time.Second
	dialTimeout         = 30 * time.Second
	pooledTimeout       = 60 * time.Second
	keepAliveTimeout    = 10 * time.Minute       // between a client's HTTP requests; tunnels have none
	firstRequestWait    = time.Second            // on ports where the client speaks first, and can be answered better than a stream
	firstBytesWait      = 200 * time.Millisecond // on other ports, before a block becomes a reset
	halfCloseTimeout    = 30 * time.Second       // of silence in the answer to an HTTP client that has finished sending
	lingerTimeout       = time.Second            // to deliver a refusal
)

func defaultMaxConnections() int { return connectionsFor(fsutil.OpenFileLimit()) }

// connectionsFor gives each connection two descriptors, after setting some
// aside for pooled connections, look-ups and the rest of the program.
func connectionsFor(descriptors uint64) int {
	reserved := min(descriptors/4, 1024)
	return int(min((descriptors-reserved)/2, maxConnections))
}
