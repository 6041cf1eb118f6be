package anelm

import (
	"context"
	_ "embed"
	"errors"
	"strings"
	"testing"

	v1 "anelm/anelmv1"
)

//go:embed errors.go
var errorsSource string

func TestEveryReasonOfTheDaemonHasAConstant(t *testing.T) {
	for name, number := range v1.ErrorReason_value {
		declaration := `Reason = "` + strings.TrimPrefix(name, "ERROR_REASON_") + `"`
		if number != 0 && !strings.Contains(errorsSource, declaration) {
			t.Errorf("errors.go lacks %s", name)
		}
	}
}

func TestACancelMatchesItsReasonAndTheContextsCause(t *testing.T) {
	cause := errors.New("mine")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	_, err := NewClient(&ClientOptions{Socket: t.TempDir() + "/none"}).ListModels(ctx)
	for _, want := range []error{ErrCancelled, context.Canceled, cause} {
		if !errors.Is(err, want) {
			t.Errorf("%v is not %v", err, want)
		}
	}
}
