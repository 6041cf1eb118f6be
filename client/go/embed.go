package anelm

import (
	"cmp"
	"context"

	v1 "anelm/anelmv1"
)

// EmbedOptions are the settings of [Client.Embed].
type EmbedOptions struct {
	Dimensions int    // keeps only the first so many values; default: all
	PromptName string // one of the prompts that the model's files name, such as "query"
	Truncate   bool   // cuts a text that would be ErrContextOverflow
	Priority   Priority
}

// EmbedResult has a vector for each text, in order.
type EmbedResult struct {
	Embeddings  []Embedding
	Fingerprint string // vectors can be compared only if this is the same
	Model       string
	Backend     string
}

// Embedding is one text's vector.
type Embedding struct {
	Values     []float32
	TokenCount int
	Truncated  bool
}

// Embed turns texts into vectors.
func (c *Client) Embed(ctx context.Context, model string, texts []string, options *EmbedOptions) (*EmbedResult, error) {
	o := orZero(options)
	priority, priorityErr := toEnum[v1.Priority](o.Priority)
	model, modelErr := resolveModel(ctx, c.transport, model)
	if err := cmp.Or(priorityErr, modelErr); err != nil {
		return nil, err
	}
	response, err := unary[v1.EmbedResponse](ctx, c.transport, &v1.EmbedRequest{
		Model:      model,
		Inputs:     convertAll(texts, func(text string) *v1.Input { return &v1.Input{Kind: &v1.Input_Text{Text: text}} }),
		Dimensions: narrow(o.Dimensions),
		PromptName: o.PromptName,
		Truncate:   o.Truncate,
		Priority:   priority,
	})
	if err != nil {
		return nil, err
	}
	embeddings := convertAll(response.Embeddings, func(e *v1.Embedding) Embedding {
		return Embedding{e.Values, int(e.TokenCount), e.Truncated}
	})
	return &EmbedResult{embeddings, response.Fingerprint, response.Model, response.Backend}, nil
}
