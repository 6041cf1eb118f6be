package anelm

import (
	"cmp"
	"slices"

	v1 "anelm/anelmv1"
)

// GenerateOptions are the settings of one reply. Where zero is a value of its own, a field is a
// pointer, as in Temperature: new(0.0).
type GenerateOptions struct {
	// These take the model's defaults, and sampling.proto has their ranges.
	Temperature       *float64 // 0 always takes the likeliest token
	TopK              *int
	TopP              *float64
	MinP              *float64
	RepetitionPenalty *float64
	PresencePenalty   *float64
	FrequencyPenalty  *float64
	LogitBias         map[int32]float64 // by token id
	Seed              *uint64           // default: a random one, which the result reports

	// MaxTokens defaults to 4096.
	MaxTokens int
	// Stop ends the reply before the first of these.
	Stop       []string
	Constraint Constraint
	ToolUse    ToolUse
	Reasoning  Reasoning
	// Logprobs asks for log-probabilities, with 0 to 20 alternatives to each token.
	Logprobs *int
	// ReplyStart is, in a chat, the start of the answer. The deltas hold only what follows it.
	ReplyStart string
	Priority   Priority
	// RequestID names a session's turn, which is then taken only once. Default: a new id.
	RequestID string
	// CacheScope limits a call outside a session to its user's cached prefixes of the same scope.
	CacheScope string
	// DraftModel is a small model with the same tokens, whose guesses speed the reply up and do not
	// change it.
	DraftModel    string
	NoSpeculation bool
	// NoFallback forbids the CPU to take over from the Neural Engine.
	NoFallback bool
	// IgnoreEndTokens gives a benchmark all of MaxTokens.
	IgnoreEndTokens bool
	// OnProgress hears what the reply is waiting for, on the goroutine that reads it.
	OnProgress func(Progress)
}

// ToolUse is how one reply uses the chat's tools.
type ToolUse struct {
	Choice     ToolChoice // default: auto, or required with Name
	Name       string     // the one tool that the reply calls, once
	SingleCall bool
	Strict     bool // refuses a schema that cannot be wholly enforced, in place of a warning
	// DropIfUnsupported leaves the tools out for a model that takes none, which is otherwise
	// [ErrCapabilityMissing].
	DropIfUnsupported bool
}

// ToolChoice is whether a reply calls tools.
type ToolChoice string

// The model decides, may not call, or must call.
const (
	ToolChoiceAuto     ToolChoice = "auto"
	ToolChoiceNone     ToolChoice = "none"
	ToolChoiceRequired ToolChoice = "required"
)

// Reasoning is how much a model that can think does so.
type Reasoning struct {
	Enabled      *bool // default: as its template has it
	BudgetTokens *int  // closes the thought after so many
}

// Priority is how urgent a request is.
type Priority string

// Interactive is for when a person waits for each token, and background for when nobody does.
const (
	PriorityInteractive Priority = "interactive"
	PriorityNormal      Priority = "normal"
	PriorityBackground  Priority = "background"
)

// toRequest shares no memory with the options, and lacks the model, the session and the input.
func (o GenerateOptions) toRequest() (*v1.GenerateRequest, error) {
	priority, priorityErr := toEnum[v1.Priority](o.Priority)
	choice, choiceErr := toEnum[v1.ToolChoice](o.ToolUse.Choice)
	request := &v1.GenerateRequest{
		Sampling:        o.toSampling(),
		Stop:            slices.Clone(o.Stop),
		Logprobs:        narrowIfSet(o.Logprobs),
		ReplyStart:      o.ReplyStart,
		Priority:        priority,
		RequestId:       o.RequestID,
		CacheScope:      o.CacheScope,
		DraftModel:      o.DraftModel,
		NoSpeculation:   o.NoSpeculation,
		NoFallback:      o.NoFallback,
		IgnoreEndTokens: o.IgnoreEndTokens,
	}
	if o.MaxTokens != 0 {
		request.MaxTokens = new(narrow(o.MaxTokens))
	}
	if o.Constraint != nil {
		request.Constraint = o.Constraint.toConstraint()
	}
	if use := o.ToolUse; use != (ToolUse{}) {
		request.ToolUse = &v1.ToolUse{
			Choice:            choice,
			Name:              use.Name,
			SingleCall:        use.SingleCall,
			Strict:            use.Strict,
			DropIfUnsupported: use.DropIfUnsupported,
		}
	}
	if r := o.Reasoning; r != (Reasoning{}) {
		request.Reasoning = &v1.Reasoning{Enabled: clone(r.Enabled), BudgetTokens: narrowIfSet(r.BudgetTokens)}
	}
	return request, cmp.Or(priorityErr, choiceErr)
}

func (o GenerateOptions) toSampling() *v1.Sampling {
	bias := make(map[int32]float32, len(o.LogitBias))
	for id, value := range o.LogitBias {
		bias[id] = float32(value)
	}
	return &v1.Sampling{
		Temperature:       float32IfSet(o.Temperature),
		TopK:              narrowIfSet(o.TopK),
		TopP:              float32IfSet(o.TopP),
		MinP:              float32IfSet(o.MinP),
		RepetitionPenalty: float32IfSet(o.RepetitionPenalty),
		PresencePenalty:   float32IfSet(o.PresencePenalty),
		FrequencyPenalty:  float32IfSet(o.FrequencyPenalty),
		LogitBias:         bias,
		Seed:              clone(o.Seed),
	}
}
