package anelm

import (
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// orZero lets options be nil.
func orZero[T any](options *T) (value T) {
	if options != nil {
		value = *options
	}
	return value
}

func clone[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

func convertAll[From, To any](values []From, convert func(From) To) []To {
	var converted []To
	for _, value := range values {
		converted = append(converted, convert(value))
	}
	return converted
}

// narrow saturates, so that math.MaxInt does not wrap round to -1.
func narrow(n int) int32 { return int32(min(max(n, math.MinInt32), math.MaxInt32)) }

func narrowIfSet(n *int) *int32 {
	if n == nil {
		return nil
	}
	return new(narrow(*n))
}

func float32IfSet(x *float64) *float32 {
	if x == nil {
		return nil
	}
	return new(float32(*x))
}

type enum interface {
	~int32
	protoreflect.Enum
}

// fromEnum makes "tool_calls" of FINISH_REASON_TOOL_CALLS, and "unknown" of a value that is newer
// than this SDK.
func fromEnum[Name ~string, E enum](value E) Name {
	values := value.Descriptor().Values()
	known := values.ByNumber(value.Number())
	if known == nil || value == 0 {
		return "unknown"
	}
	prefix := strings.TrimSuffix(string(values.ByNumber(0).Name()), "UNSPECIFIED")
	return Name(strings.ToLower(strings.TrimPrefix(string(known.Name()), prefix)))
}

// toEnum undoes fromEnum. The empty name is the unspecified value.
func toEnum[E enum, Name ~string](name Name) (value E, err error) {
	if name == "" {
		return 0, nil
	}
	values := value.Descriptor().Values()
	byName := map[string]E{}
	for i := 1; i < values.Len(); i++ {
		value = E(values.Get(i).Number())
		byName[fromEnum[string](value)] = value
	}
	if value, ok := byName[string(name)]; ok {
		return value, nil
	}
	return 0, fail(ErrInvalidRequest, "%q is no %T; choose from %s",
		name, name, strings.Join(slices.Sorted(maps.Keys(byName)), ", "))
}
