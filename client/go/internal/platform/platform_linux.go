package platform

import (
	"os"
	"syscall"
)

const (
	// ServiceAccount runs the system's daemon.
	ServiceAccount = "anelm"
	// MaxSocketPath is in bytes.
	MaxSocketPath = 107
)

// DefaultSockets gives the user's own, and then the system's.
func DefaultSockets() []string {
	var paths []string
	if folder := os.Getenv("XDG_RUNTIME_DIR"); folder != "" {
		paths = append(paths, folder+"/anelm/anelm.sock")
	}
	paths = append(paths, inHome(".local/state/anelm/anelm.sock")...)
	return append(paths, "/run/anelm/anelm.sock")
}

// PeerUID gives the user who began to listen at the other end of a connected socket.
func PeerUID(fd uintptr) (int, error) {
	peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}
