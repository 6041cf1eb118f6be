package anelm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"anelm/internal/platform"
)

// socketSearch is where a client looks for the daemon.
type socketSearch struct {
	paths  []string
	chosen bool // whether the user named the path
}

func planSearch(socket string) (socketSearch, error) {
	address := cmp.Or(socket, os.Getenv("ANELM_SOCKET"))
	if address == "" {
		return socketSearch{paths: platform.DefaultSockets()}, nil
	}
	if rest, ok := strings.CutPrefix(address, "unix:"); ok {
		address = strings.TrimPrefix(rest, "//")
	}
	if address == "" {
		return socketSearch{}, fail(ErrInvalidRequest,
			"the socket's address has no path; write it as unix:/path/to/anelm.sock")
	}
	// Package net would take this for Linux's abstract namespace.
	if address[0] == '@' {
		address = "./" + address
	}
	return socketSearch{paths: []string{address}, chosen: true}, nil
}

// open connects to the first path that answers, and sends nothing. It does not block.
func (s socketSearch) open() (net.Conn, error) {
	var tried []string
	var remedy string
	for _, path := range s.paths {
		socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if err != nil {
			var cause string
			cause, remedy = explain(path, err)
			tried = append(tried, fmt.Sprintf("%s (%s)", path, cause))
			continue
		}
		if err := checkServer(socket, path); err != nil {
			socket.Close()
			return nil, err
		}
		return socket, nil
	}
	if !s.chosen {
		remedy = "start one with `anelmd`, or have it start on demand with " +
			"`anelmctl service install`; `anelmctl doctor` finds other causes"
	}
	return nil, fail(ErrNoDaemon, "no daemon answers at %s; %s", strings.Join(tried, " or "), remedy)
}

func explain(path string, err error) (cause, remedy string) {
	start := fmt.Sprintf("start one with `anelmd --socket '%s'`", path)
	switch {
	case len(path) > platform.MaxSocketPath:
		return "too long for a socket's path", "start `anelmd` with a shorter --socket, and use that"
	case errors.Is(err, fs.ErrPermission):
		return "this user has no permission to use it",
			"ask its owner for access, or start your own `anelmd` and use its socket"
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return "no such socket", start
	case errors.Is(err, syscall.ECONNREFUSED):
		return "nothing listens on it", start
	case errors.Is(err, syscall.EAGAIN):
		return "its server accepts no connections", start
	}
	return err.Error(), start
}

func checkServer(socket *net.UnixConn, path string) error {
	owner := "an unknown user"
	if uid, err := serverUID(socket, path); err == nil {
		if isTrusted(uid) {
			return nil
		}
		owner = fmt.Sprintf("user %d", uid)
	}
	return fail(ErrUntrustedSocket, "the server at %s belongs to %s, not to you, root or anelm's "+
		"service account, so nothing was sent; start your own `anelmd` and use its socket", path, owner)
}

// Under socket activation the peer is the service manager, and launchd is root for every user's
// jobs, so the socket's owner then tells whose job will answer.
func serverUID(socket *net.UnixConn, path string) (uid int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { uid, err = platform.PeerUID(fd) }); err != nil {
		return 0, err
	}
	if err != nil || uid != 0 {
		return uid, err
	}
	var file syscall.Stat_t
	err = syscall.Stat(path, &file)
	return int(file.Uid), err
}

func isTrusted(uid int) bool {
	if uid == 0 || uid == os.Geteuid() {
		return true
	}
	account, err := user.Lookup(platform.ServiceAccount)
	return err == nil && account.Uid == strconv.Itoa(uid)
}
