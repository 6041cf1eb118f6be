package anelm

import (
	"cmp"
	"context"

	v1 "anelm/anelmv1"
)

// TokenizeOptions are the settings of [Client.Tokenize].
type TokenizeOptions struct {
	OmitGenerationPrompt bool // for a chat: leaves off the opening of the assistant's next message
}

// TokenizeResult is an input as the model reads it.
type TokenizeResult struct {
	TokenIDs []int32
	Text     string // the rendered prompt for a chat; else the input as text
}

// Tokenize gives the tokens that the model would read. It needs no weights, and downloads none.
func (c *Client) Tokenize(ctx context.Context, model string, input Input, options *TokenizeOptions) (*TokenizeResult, error) {
	converted, inputErr := toInput(input, asRawText)
	model, modelErr := resolveModel(ctx, c.transport, model)
	if err := cmp.Or(inputErr, modelErr); err != nil {
		return nil, err
	}
	response, err := unary[v1.TokenizeResponse](ctx, c.transport, &v1.TokenizeRequest{
		Model: model, Input: converted, OmitGenerationPrompt: orZero(options).OmitGenerationPrompt,
	})
	if err != nil {
		return nil, err
	}
	return &TokenizeResult{response.TokenIds, response.Text}, nil
}

// DetokenizeOptions are the settings of [Client.Detokenize].
type DetokenizeOptions struct {
	SkipSpecialTokens bool
}

// Detokenize turns token ids back into text.
func (c *Client) Detokenize(ctx context.Context, model string, ids []int32, options *DetokenizeOptions) (string, error) {
	model, err := resolveModel(ctx, c.transport, model)
	if err != nil {
		return "", err
	}
	response, err := unary[v1.DetokenizeResponse](ctx, c.transport, &v1.DetokenizeRequest{
		Model: model, TokenIds: ids, SkipSpecialTokens: orZero(options).SkipSpecialTokens,
	})
	return response.GetText(), err
}
