package anelm

import (
	"context"
	"iter"
)

// Reply is a reply that has been asked for. Nothing is sent until [Reply.Deltas] is ranged over or
// [Reply.Wait] is called, and the work then happens in that call, so it needs no closing. It is not
// safe for concurrent use: to stop it from another goroutine, cancel its context.
type Reply struct {
	write  writer // nil once it has begun
	result *GenerateResult
	err    error
}

// writer writes a reply: it gives emit each piece, and hangs up if that returns false.
type writer func(emit func(Delta) bool) (*GenerateResult, error)

func failing(err error) writer {
	return func(func(Delta) bool) (*GenerateResult, error) { return nil, err }
}

// Deltas yields the reply's pieces as they come. A failure is yielded last, with an empty delta.
// Leaving the loop early cancels the reply. A second loop yields only the failure, if there was one.
func (r *Reply) Deltas() iter.Seq2[Delta, error] {
	return func(yield func(Delta, error) bool) {
		wanted := true
		r.run(func(delta Delta) bool {
			wanted = yield(delta, nil)
			return wanted
		})
		if r.err != nil && wanted {
			yield(Delta{}, r.err)
		}
	}
}

// Wait gives the whole reply, alone or after a loop over [Reply.Deltas].
func (r *Reply) Wait() (*GenerateResult, error) {
	r.run(func(Delta) bool { return true })
	return r.result, r.err
}

func (r *Reply) run(emit func(Delta) bool) {
	write := r.write
	if write == nil {
		return
	}
	r.write = nil
	r.err = &Error{Reason: ErrInvalidRequest, Message: "the reply is being read; call Wait after the loop"}
	r.result, r.err = write(emit)
}

func abandoned() error {
	return &Error{ErrCancelled, "the reply was cancelled by leaving its loop", []error{context.Canceled}}
}
