package anelm

import (
	"context"
	"errors"
	"fmt"
)

// Error is every failure of the SDK. Test it against a [Reason] with [errors.Is]. One that a context
// caused also matches [context.Canceled] or [context.DeadlineExceeded], and the context's cause.
type Error struct {
	// Reason is stable. A newer daemon may send one that has no constant here.
	Reason Reason
	// Message gives the cause and the remedy, and may change between releases.
	Message string

	causes []error
}

func (e *Error) Error() string { return "anelm: " + e.Message }

// Unwrap gives the reason, and what led to it.
func (e *Error) Unwrap() []error { return append([]error{e.Reason}, e.causes...) }

// Reason is why a call failed, under the name that every SDK gives it.
type Reason string

func (r Reason) Error() string { return string(r) }

// The daemon's reasons, which errors.proto describes.
const (
	ErrInternal          Reason = "INTERNAL"
	ErrInvalidRequest    Reason = "INVALID_REQUEST"
	ErrEmptyPrompt       Reason = "EMPTY_PROMPT"
	ErrContextOverflow   Reason = "CONTEXT_OVERFLOW"
	ErrLimitExceeded     Reason = "LIMIT_EXCEEDED"
	ErrOutOfMemory       Reason = "OUT_OF_MEMORY"
	ErrPermissionDenied  Reason = "PERMISSION_DENIED"
	ErrCancelled         Reason = "CANCELLED"
	ErrShuttingDown      Reason = "SHUTTING_DOWN"
	ErrIOFailed          Reason = "IO_FAILED"
	ErrModelNotFound     Reason = "MODEL_NOT_FOUND"
	ErrModelGated        Reason = "MODEL_GATED"
	ErrModelUnsupported  Reason = "MODEL_UNSUPPORTED"
	ErrModelCorrupt      Reason = "MODEL_CORRUPT"
	ErrHubUnavailable    Reason = "HUB_UNAVAILABLE"
	ErrNoChatTemplate    Reason = "NO_CHAT_TEMPLATE"
	ErrTemplateRejected  Reason = "TEMPLATE_REJECTED"
	ErrSessionNotFound   Reason = "SESSION_NOT_FOUND"
	ErrSessionExists     Reason = "SESSION_EXISTS"
	ErrSessionBusy       Reason = "SESSION_BUSY"
	ErrBackendFailed     Reason = "BACKEND_FAILED"
	ErrModelInUse        Reason = "MODEL_IN_USE"
	ErrModelNotOurs      Reason = "MODEL_NOT_OURS"
	ErrRequestNotFound   Reason = "REQUEST_NOT_FOUND"
	ErrMessageNotFound   Reason = "MESSAGE_NOT_FOUND"
	ErrStoreCorrupt      Reason = "STORE_CORRUPT"
	ErrInvalidConstraint Reason = "INVALID_CONSTRAINT"
	ErrCapabilityMissing Reason = "CAPABILITY_MISSING"
)

// The SDK's own reasons.
const (
	// ErrNoDaemon means that no socket accepted a connection. Nothing was sent.
	ErrNoDaemon Reason = "NO_DAEMON"
	// ErrUntrustedSocket means that another user runs the server. Nothing was sent.
	ErrUntrustedSocket Reason = "UNTRUSTED_SOCKET"
	// ErrConnectionLost means that the daemon went away during the call, which may or may not have
	// taken effect.
	ErrConnectionLost Reason = "CONNECTION_LOST"
	// ErrDeadlineExceeded means that the context's deadline passed.
	ErrDeadlineExceeded Reason = "DEADLINE_EXCEEDED"
	// ErrUnimplemented means that the daemon is too old for the call.
	ErrUnimplemented Reason = "UNIMPLEMENTED"
	// ErrIncompleteOutput means that a typed reply ended before it was whole.
	ErrIncompleteOutput Reason = "INCOMPLETE_OUTPUT"
	// ErrInvalidOutput means that a typed reply is whole, but does not decode into the type.
	ErrInvalidOutput Reason = "INVALID_OUTPUT"
	// ErrToolRoundsExceeded means that the model still called tools after the last round.
	ErrToolRoundsExceeded Reason = "TOOL_ROUNDS_EXCEEDED"
	// ErrUnknown means that gRPC itself failed the call, with no reason.
	ErrUnknown Reason = "UNKNOWN"
)

// fail keeps those of args that are errors as the causes.
func fail(reason Reason, format string, args ...any) error {
	failure := &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			failure.causes = append(failure.causes, cause)
		}
	}
	return failure
}

// reasonOf is not errors.Is, since a context's cause may be another call's error.
func reasonOf(err error) Reason {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return ""
}

// contextError is nil while ctx lives.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	causes := []error{err, cause}
	if errors.Is(err, context.DeadlineExceeded) {
		const message = "the daemon did not finish in time; allow more, or check that it is not stuck"
		return &Error{ErrDeadlineExceeded, message, causes}
	}
	return &Error{ErrCancelled, fmt.Sprintf("the call was cancelled (%v)", cause), causes}
}
