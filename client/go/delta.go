package anelm

import v1 "anelm/anelmv1"

// Delta is a piece of a reply, in whole characters. Text may trail its tokens, so either may be empty.
type Delta struct {
	Text      string
	Reasoning string
	TokenIDs  []int32
	ToolCalls []ToolCallDelta
	Logprobs  []Logprobs // if asked for, one for each of TokenIDs
}

// ToolCallDelta is a piece of a tool call. Only a call's first piece has its ID and Name.
type ToolCallDelta struct {
	Index int // which of the reply's calls, from 0
	ToolCall
}

// Logprobs is one place in a reply.
type Logprobs struct {
	Chosen TokenLogprob
	Top    []TokenLogprob // best first
}

// TokenLogprob is in nats, with no sampling settings or constraint applied.
type TokenLogprob struct {
	TokenID int32
	Piece   []byte // may be part of a character
	Logprob float32
}

func fromDelta(d *v1.Delta) Delta {
	return Delta{
		Text:      d.Text,
		Reasoning: d.Reasoning,
		TokenIDs:  d.TokenIds,
		ToolCalls: convertAll(d.ToolCalls, func(c *v1.ToolCallDelta) ToolCallDelta {
			return ToolCallDelta{int(c.Index), ToolCall{c.Id, c.Name, c.ArgumentsJson}}
		}),
		Logprobs: convertAll(d.Logprobs, func(l *v1.Logprobs) Logprobs {
			return Logprobs{fromLogprob(l.Chosen), convertAll(l.Top, fromLogprob)}
		}),
	}
}

func fromLogprob(l *v1.TokenLogprob) TokenLogprob {
	return TokenLogprob{l.GetTokenId(), l.GetPiece(), l.GetLogprob()}
}
