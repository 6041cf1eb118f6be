package platform

import "golang.org/x/sys/unix"

const (
	// ServiceAccount runs the system's daemon.
	ServiceAccount = "_anelm"
	// MaxSocketPath is in bytes.
	MaxSocketPath = 103
)

// DefaultSockets gives the user's own, and then the system's.
func DefaultSockets() []string {
	return append(inHome("Library/Application Support/anelm/anelm.sock"), "/var/run/anelm.sock")
}

// PeerUID gives the user who began to listen at the other end of a connected socket.
func PeerUID(fd uintptr) (int, error) {
	peer, err := unix.GetsockoptXucred(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}
