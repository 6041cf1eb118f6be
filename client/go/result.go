package anelm

import (
	"strings"
	"time"

	v1 "anelm/anelmv1"
)

// GenerateResult is a whole reply.
type GenerateResult struct {
	Text      string
	Reasoning string
	TokenIDs  []int32
	ToolCalls []ToolCall // the last is unfinished if the reply was cut short
	Logprobs  []Logprobs
	// Message is the reply as the next message of a chat, with any ReplyStart.
	Message Message

	FinishReason FinishReason
	Stop         string // the stop string that ended it, if one did
	ContextFull  bool   // with FinishLength: the context ended it, and not MaxTokens
	Usage        Usage
	Timings      Timings

	Model          string
	Backend        string // what finished it, such as "cpu"
	FallbackReason string // why the daemon's first choice of backend did not serve all of it, if so
	Seed           uint64 // repeats it
	Warnings       []string

	// In a session:
	MessageID         string
	DroppedMessageIDs []string // those that left to make room, oldest first
	Replayed          bool     // it already held a turn with this RequestID
}

// FinishReason is why a reply ended. One that is newer than this SDK is "unknown".
type FinishReason string

// The finish reasons.
const (
	FinishStop        FinishReason = "stop"        // an end token, or a stop string
	FinishLength      FinishReason = "length"      // MaxTokens, or a full context
	FinishInterrupted FinishReason = "interrupted" // Session.Interrupt
	FinishToolCalls   FinishReason = "tool_calls"  // it waits for a message for each call
)

// Usage counts tokens.
type Usage struct {
	PromptTokens    int // with a session's history
	CachedTokens    int // those of the prompt that needed no computing
	GeneratedTokens int
	ReasoningTokens int // those of GeneratedTokens that made the thought
	GuessedTokens   int
	AcceptedGuesses int
}

// Timings is where a reply's time went.
type Timings struct {
	Load       time.Duration // downloading and loading the model
	Prompt     time.Duration // from then until the first token
	Generation time.Duration // from the first token to the last
}

// collector joins a reply's deltas.
type collector struct {
	text, reasoning strings.Builder
	tokenIDs        []int32
	toolCalls       []ToolCall
	logprobs        []Logprobs
}

func (c *collector) add(delta Delta) {
	c.text.WriteString(delta.Text)
	c.reasoning.WriteString(delta.Reasoning)
	c.tokenIDs = append(c.tokenIDs, delta.TokenIDs...)
	c.logprobs = append(c.logprobs, delta.Logprobs...)
	for _, piece := range delta.ToolCalls {
		if last := len(c.toolCalls) - 1; last >= 0 && piece.Index == last {
			c.toolCalls[last].ArgumentsJSON += piece.ArgumentsJSON
		} else {
			c.toolCalls = append(c.toolCalls, piece.ToolCall)
		}
	}
}

func (c *collector) finish(replyStart string, r *v1.GenerateResult) *GenerateResult {
	text, reasoning := c.text.String(), c.reasoning.String()
	return &GenerateResult{
		Text:      text,
		Reasoning: reasoning,
		TokenIDs:  c.tokenIDs,
		ToolCalls: c.toolCalls,
		Logprobs:  c.logprobs,
		Message: Message{
			Role: RoleAssistant, Text: replyStart + text, Reasoning: reasoning, ToolCalls: c.toolCalls,
		},
		FinishReason: fromEnum[FinishReason](r.FinishReason),
		Stop:         r.Stop,
		ContextFull:  r.ContextFull,
		Usage: Usage{
			PromptTokens:    int(r.Usage.GetPromptTokens()),
			CachedTokens:    int(r.Usage.GetCachedTokens()),
			GeneratedTokens: int(r.Usage.GetGeneratedTokens()),
			ReasoningTokens: int(r.Usage.GetReasoningTokens()),
			GuessedTokens:   int(r.Usage.GetGuessedTokens()),
			AcceptedGuesses: int(r.Usage.GetAcceptedGuesses()),
		},
		Timings: Timings{
			Load:       r.Timings.GetLoad().AsDuration(),
			Prompt:     r.Timings.GetPrompt().AsDuration(),
			Generation: r.Timings.GetGeneration().AsDuration(),
		},
		Model:             r.Model,
		Backend:           r.Backend,
		FallbackReason:    r.FallbackReason,
		Seed:              r.Seed,
		Warnings:          r.Warnings,
		MessageID:         r.MessageId,
		DroppedMessageIDs: r.DroppedMessageIds,
		Replayed:          r.Replayed,
	}
}
