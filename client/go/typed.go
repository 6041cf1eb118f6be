package anelm

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Extract asks for a value of the type that target points to, and decodes it there. It fails as
// [GenerateResult.Parse] does. The model does not see the schema, so say in the input what you want.
//
// The schema is that of [SchemaFor], unless the options have a constraint of their own.
func (c *Client) Extract(ctx context.Context, model string, input Input, target any, options *GenerateOptions) error {
	return c.responder(model).extract(ctx, input, target, orZero(options))
}

// Extract is [Client.Extract] as a turn, which stays in the session even if its value is refused.
func (s *Session) Extract(ctx context.Context, input Input, target any, options *GenerateOptions) error {
	return s.responder().extract(ctx, input, target, orZero(options))
}

func (r responder) extract(ctx context.Context, input Input, target any, options GenerateOptions) error {
	if err := checkTarget(target); err != nil {
		return err
	}
	if options.Constraint == nil {
		schema, err := schemaOf(reflect.TypeOf(target))
		if err != nil {
			return err
		}
		options.Constraint = schema
	}
	result, err := r.reply(ctx, input, options).Wait()
	if err != nil {
		return err
	}
	return result.Parse(target)
}

// Parse decodes a reply that was held to a schema, as [json.Unmarshal] does. It is
// [ErrIncompleteOutput] unless the model itself ended the reply, and [ErrInvalidOutput] if the
// value does not fit the target.
func (r *GenerateResult) Parse(target any) error {
	if err := checkTarget(target); err != nil {
		return err
	}
	if cause := r.whyIncomplete(); cause != "" {
		return fail(ErrIncompleteOutput, "the reply ended before its value was whole: %s", cause)
	}
	if err := json.Unmarshal([]byte(r.Message.Text), target); err != nil {
		return fail(ErrInvalidOutput, "the reply does not fit %T (%v); ask with a schema that does", target, err)
	}
	return nil
}

func (r *GenerateResult) whyIncomplete() string {
	switch {
	case r.Stop != "":
		return "a stop string cut it; ask without one"
	case r.FinishReason == FinishStop:
		return ""
	case r.FinishReason == FinishToolCalls:
		return "the model called a tool; answer the call, or run the tool loop"
	case r.ContextFull:
		return "the context is full; shorten the prompt"
	case r.FinishReason == FinishLength:
		return "it reached MaxTokens; allow more"
	}
	return "it was interrupted; ask again"
}

func checkTarget(target any) error {
	if value := reflect.ValueOf(target); value.Kind() != reflect.Pointer || value.IsNil() {
		return fail(ErrInvalidRequest, "cannot decode into this %T; pass the address of a variable", target)
	}
	return nil
}

// SchemaFor describes T as encoding/json reads it. A struct's fields come in their order, and are
// required unless they are "omitempty" or "omitzero". A pointer may be null. A field's tag
// `jsonschema:"..."` is its description. A type that holds itself, a channel or a function is
// [ErrInvalidConstraint].
func SchemaFor[T any]() (JSONSchema, error) { return schemaOf(reflect.TypeFor[T]()) }

func schemaOf(t reflect.Type) (JSONSchema, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{
			reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
			reflect.TypeFor[json.RawMessage](): {},
		},
	})
	var text []byte
	if err == nil {
		forbidNullArrays(schema)
		text, err = json.Marshal(schema)
	}
	if err != nil {
		return "", fail(ErrInvalidConstraint, "no JSON Schema can be inferred (%v); write one by hand", err)
	}
	return JSONSchema(text), nil
}

// A nil slice encodes as null, but that would only give the model a way not to answer.
func forbidNullArrays(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if slices.Contains(schema.Types, "array") {
		schema.Type, schema.Types = "array", nil
	}
	forbidNullArrays(schema.Items)
	forbidNullArrays(schema.AdditionalProperties)
	for _, property := range schema.Properties {
		forbidNullArrays(property)
	}
}
