package anelm

import (
	"context"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"
)

// An idle daemon may exit, but no sooner than a second after its last call. A call that it would
// lose on an old connection reaches its successor on a new one.
const longestRest = 500 * time.Millisecond

// connection is HTTP/2 over one socket that has been checked. It never reconnects and knows no
// address, so no proxy can capture it. It closes itself after a rest.
type connection struct {
	http   *http.ClientConn
	header http.Header // for every call

	mu      sync.Mutex
	calls   int
	retired bool
	rest    *time.Timer // runs while there is no call
}

// newConnection takes the socket over, and counts as the first acquire.
func newConnection(socket net.Conn, header http.Header) (*connection, error) {
	dialer := http.Transport{
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return socket, nil },
		DisableCompression: true,
		Protocols:          new(http.Protocols),
	}
	dialer.Protocols.SetUnencryptedHTTP2(true)
	conn, err := dialer.NewClientConn(context.Background(), "http", "localhost:80")
	if err != nil {
		socket.Close()
		return nil, fail(ErrNoDaemon, "the daemon hung up at once (%v); see its log", err)
	}
	return &connection{http: conn, header: header, calls: 1}, nil
}

// Do implements connect.HTTPClient.
func (c *connection) Do(request *http.Request) (*http.Response, error) {
	maps.Copy(request.Header, c.header)
	// With a clock of its own, the daemon could hang up just before the context ends.
	request.Header.Del("Grpc-Timeout")
	return c.http.RoundTrip(request)
}

// acquire reports whether the connection can take a call, which must then end with release.
func (c *connection) acquire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired || c.http.Available() == 0 || (c.calls == 0 && !c.rest.Stop()) {
		return false
	}
	c.calls++
	return true
}

// release with retire takes no more calls, and lets those in flight finish.
func (c *connection) release(retire bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = c.retired || retire
	if c.calls--; c.calls == 0 {
		c.rest = time.AfterFunc(longestRest, func() { c.http.Close() })
	}
}
