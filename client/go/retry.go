package anelm

import (
	"cmp"
	"context"
	"time"
)

const (
	firstPause   = 5 * time.Millisecond
	longestPause = 200 * time.Millisecond
	// A request that kills the daemon must not go on killing its successors.
	maxLostConnections = 2
	// The daemon may see a session's next turn before it sees that the last one was hung up on.
	hangUpNotice = time.Second
)

// history is what a client's earlier calls say about a failure. A time is zero if it never came.
type history struct {
	absentSince time.Time // when it last missed a daemon that it had reached before
	hungUpAt    time.Time // when it last gave up a call
}

// retry decides whether one call tries again after a failure, and waits until then.
type retry struct {
	patience   time.Duration // for a daemon that has gone away
	repeatable bool          // whether the call may safely reach the daemon twice

	loss            error // the first, after which the call may have taken effect
	lostAt          time.Time
	lostConnections int
	pause           time.Duration
}

// recover returns nil when it is time for the next try, and else what the caller should see.
func (r *retry) recover(ctx context.Context, err error, past history) error {
	until := past.absentSince.Add(r.patience)
	switch reason := reasonOf(err); reason {
	case ErrConnectionLost, ErrShuttingDown:
		if reason == ErrConnectionLost {
			r.lostConnections++
		}
		if !r.repeatable || r.lostConnections > maxLostConnections {
			return err
		}
		if r.loss == nil {
			r.loss, r.lostAt = err, time.Now()
		}
	case ErrSessionBusy:
		until = past.hungUpAt.Add(hangUpNotice)
	case ErrNoDaemon:
	default:
		return err
	}
	// After a loss, what keeps a session busy may be this very call's last try.
	if r.loss != nil {
		until = r.lostAt.Add(r.patience)
	}
	if !time.Now().Before(until) {
		return cmp.Or(r.loss, err)
	}
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	select {
	case <-time.After(r.pause):
	case <-ctx.Done():
	}
	return contextError(ctx)
}
