package anelm

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHowLongACallGoesOnTrying(t *testing.T) {
	const patience = 5 * time.Second
	for _, c := range []struct {
		name                      string
		reason                    Reason
		repeatable, known, hungUp bool
		want                      time.Duration
	}{
		{name: "a daemon that was never reached", reason: ErrNoDaemon, repeatable: true},
		{name: "one that went away", reason: ErrNoDaemon, known: true, want: patience},
		{name: "one that is stopping", reason: ErrShuttingDown, repeatable: true, want: patience},
		{name: "a call that may have happened", reason: ErrConnectionLost, known: true},
		{name: "a call that kills each daemon", reason: ErrConnectionLost, repeatable: true},
		{name: "a busy session", reason: ErrSessionBusy, repeatable: true, known: true},
		{name: "a busy session after a cancel", reason: ErrSessionBusy, hungUp: true, want: time.Second},
		{name: "a refusal", reason: ErrInvalidRequest, repeatable: true, known: true, hungUp: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, past := time.Now(), history{}
			if c.known {
				past.absentSince = start
			}
			if c.hungUp {
				past.hungUpAt = start
			}
			again := retry{patience: patience, repeatable: c.repeatable}
			for again.recover(t.Context(), &Error{Reason: c.reason}, past) == nil {
			}
			if got := time.Since(start); got < c.want || got > c.want+longestPause {
				t.Errorf("%s: tried for %v, want %v", c.name, got, c.want)
			}
		})
	}
}
