package anelm

import (
	"slices"

	v1 "anelm/anelmv1"
)

// Constraint is what an answer must look like: [JSONSchema], [JSONObject], [Regex], [Choices] or
// [Lark]. The model does not see it, so ask for the form in the prompt too.
type Constraint interface {
	toConstraint() *v1.Constraint
}

// JSONSchema is a JSON Schema as text. The model writes an object's properties in the order given.
type JSONSchema string

// JSONObject allows any JSON object.
type JSONObject struct{}

// Regex must match the whole answer. It has the syntax of Rust's regex crate.
type Regex string

// Choices allows one of some texts.
type Choices []string

// Lark is a grammar in llguidance's dialect, whose first rule is "start".
type Lark string

func (s JSONSchema) toConstraint() *v1.Constraint {
	return &v1.Constraint{Kind: &v1.Constraint_JsonSchema{JsonSchema: string(s)}}
}

func (JSONObject) toConstraint() *v1.Constraint {
	return &v1.Constraint{Kind: &v1.Constraint_JsonObject{JsonObject: true}}
}

func (r Regex) toConstraint() *v1.Constraint {
	return &v1.Constraint{Kind: &v1.Constraint_Regex{Regex: string(r)}}
}

func (c Choices) toConstraint() *v1.Constraint {
	return &v1.Constraint{Kind: &v1.Constraint_Choices{Choices: &v1.Choices{Texts: slices.Clone(c)}}}
}

func (l Lark) toConstraint() *v1.Constraint {
	return &v1.Constraint{Kind: &v1.Constraint_Lark{Lark: string(l)}}
}
