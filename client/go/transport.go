package anelm

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	maxAppBytes     = 128
	defaultPatience = 5 * time.Second
)

// transport finds a connection for each try of a client's calls.
type transport struct {
	search   socketSearch
	header   http.Header
	patience time.Duration
	err      error // of the client's options; it fails every call

	mu      sync.Mutex
	current *connection
	past    history
}

func newTransport(options ClientOptions) *transport {
	t := &transport{header: http.Header{}, patience: cmp.Or(options.ReconnectTimeout, defaultPatience)}
	t.search, t.err = planSearch(options.Socket)
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if len(options.App) > maxAppBytes || strings.ContainsFunc(options.App, unprintable) {
		t.err = fail(ErrInvalidRequest, "an app's label holds up to %d printable ASCII characters; "+
			"choose one like com.example.notes", maxAppBytes)
	}
	if options.App != "" {
		t.header.Set("anelm-app", options.App)
	}
	if options.NoDownloads {
		t.header.Set("anelm-no-downloads", "1")
	}
	return t
}

// requestID makes a change to a session repeatable, unless this client repeats nothing.
func (t *transport) requestID(given string) string {
	if given != "" || t.patience < 0 {
		return given
	}
	return rand.Text()
}

// call runs try until it succeeds, or may not be run again. Once touched is true, the caller has
// had part of the answer, and a failure is final.
func (t *transport) call(ctx context.Context, repeatable bool, touched *bool, try func(*connection) error) error {
	again := retry{patience: t.patience, repeatable: repeatable}
	for {
		err := t.once(ctx, try)
		if err == nil || *touched {
			return err
		}
		t.mu.Lock()
		past := t.past
		t.mu.Unlock()
		if err := again.recover(ctx, err, past); err != nil {
			return err
		}
	}
}

func (t *transport) once(ctx context.Context, try func(*connection) error) (err error) {
	if err := cmp.Or(t.err, contextError(ctx)); err != nil {
		return err
	}
	conn, err := t.acquire()
	if err != nil {
		return err
	}
	defer func() {
		reason := reasonOf(err)
		conn.release(reason == ErrConnectionLost || reason == ErrShuttingDown)
		if reason == ErrCancelled || reason == ErrDeadlineExceeded {
			t.mu.Lock()
			t.past.hungUpAt = time.Now()
			t.mu.Unlock()
		}
	}()
	return try(conn)
}

func (t *transport) acquire() (*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		if t.current.acquire() {
			return t.current, nil
		}
		t.current, t.past.absentSince = nil, time.Now()
	}
	socket, err := t.search.open()
	if err != nil {
		return nil, err
	}
	t.current, err = newConnection(socket, t.header)
	return t.current, err
}
