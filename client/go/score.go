package anelm

import (
	"cmp"
	"context"

	v1 "anelm/anelmv1"
)

// ScoreOptions are the settings of [Client.Score]. All but Context are as in [GenerateOptions].
type ScoreOptions struct {
	// Context comes before, and is not scored. Without it, the sequence's first token is the context.
	Context    Input
	NoFallback bool
	Priority   Priority
	CacheScope string
}

// ScoreResult has log-probabilities in nats, with no sampling settings applied.
type ScoreResult struct {
	Tokens         []TokenScore
	TotalLogprob   float64
	Backend        string
	FallbackReason string
}

// TokenScore is a token, and the likeliest one in its place.
type TokenScore struct {
	TokenID    int32
	Logprob    float32
	TopTokenID int32
	TopLogprob float32
}

// Score gives the log-probability of each token of the continuation, which is [Text] or [Tokens].
func (c *Client) Score(ctx context.Context, model string, continuation Input, options *ScoreOptions) (*ScoreResult, error) {
	o := orZero(options)
	before, beforeErr := toInput(o.Context, asRawText)
	scored, scoredErr := toInput(continuation, asRawText)
	priority, priorityErr := toEnum[v1.Priority](o.Priority)
	model, modelErr := resolveModel(ctx, c.transport, model)
	if err := cmp.Or(beforeErr, scoredErr, priorityErr, modelErr); err != nil {
		return nil, err
	}
	response, err := unary[v1.ScoreResponse](ctx, c.transport, &v1.ScoreRequest{
		Model:        model,
		Context:      before,
		Continuation: scored,
		NoFallback:   o.NoFallback,
		Priority:     priority,
		CacheScope:   o.CacheScope,
	})
	if err != nil {
		return nil, err
	}
	tokens := convertAll(response.Tokens, func(t *v1.TokenScore) TokenScore {
		return TokenScore{t.TokenId, t.Logprob, t.TopTokenId, t.TopLogprob}
	})
	return &ScoreResult{tokens, response.TotalLogprob, response.Backend, response.FallbackReason}, nil
}
