package anelm

import (
	"context"
	"time"

	v1 "anelm/anelmv1"
)

// Client is the way to the daemon. It is safe for concurrent use. It connects at its first call and
// again after a restart, and needs no closing: an idle one holds no socket and no goroutine.
type Client struct {
	transport *transport
}

// ClientOptions are the settings of a [Client].
type ClientOptions struct {
	// Socket is the daemon's. Default: ANELM_SOCKET, else the user's own, else the system's.
	Socket string
	// App owns the names of this client's sessions: up to 128 printable ASCII characters. Default:
	// the executable's name.
	App string
	// NoDownloads refuses a call that would have to download a model.
	NoDownloads bool
	// ReconnectTimeout is how long a call waits for a daemon that has gone away. Default 5 seconds;
	// with a negative one, no call is repeated.
	ReconnectTimeout time.Duration
}

// NewClient does not connect. If an option is invalid, every call says so.
func NewClient(options *ClientOptions) *Client {
	return &Client{newTransport(orZero(options))}
}

// DaemonStatus says what the daemon is and what it holds.
type DaemonStatus struct {
	Version      string
	PID          int
	Socket       string
	Backends     []string
	LoadedModels []ModelInfo
	CallerApp    string // the app that owns the names of this client's sessions
}

// GetStatus also tells whether there is a daemon: [ErrNoDaemon] if not.
func (c *Client) GetStatus(ctx context.Context) (*DaemonStatus, error) {
	status, err := unary[v1.GetStatusResponse](ctx, c.transport, &v1.GetStatusRequest{})
	if err != nil {
		return nil, err
	}
	return &DaemonStatus{
		Version:      status.Version,
		PID:          int(status.Pid),
		Socket:       status.Socket,
		Backends:     status.Backends,
		LoadedModels: convertAll(status.LoadedModels, fromModel),
		CallerApp:    status.CallerApp,
	}, nil
}
