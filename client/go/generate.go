package anelm

import (
	"cmp"
	"context"

	v1 "anelm/anelmv1"
)

// Generate asks for a reply that belongs to no session.
func (c *Client) Generate(ctx context.Context, model string, input Input, options *GenerateOptions) *Reply {
	return c.responder(model).reply(ctx, input, orZero(options))
}

func (c *Client) responder(model string) responder {
	return responder{transport: c.transport, model: model}
}

// responder is who answers: a model, or a session.
type responder struct {
	transport      *transport
	model, session string
	plain          plainText
}

// reply copies its input and options, so the caller may reuse them at once.
func (r responder) reply(ctx context.Context, input Input, options GenerateOptions) *Reply {
	converted, err := toInput(input, r.plain)
	if err != nil {
		return &Reply{write: failing(err)}
	}
	return &Reply{write: r.writer(ctx, converted, options)}
}

func (r responder) writer(ctx context.Context, input *v1.Input, options GenerateOptions) writer {
	request, err := options.toRequest()
	if err != nil {
		return failing(err)
	}
	request.Session, request.Input = r.session, input
	if r.session != "" {
		request.RequestId = r.transport.requestID(request.RequestId)
	}
	return func(emit func(Delta) bool) (*GenerateResult, error) {
		var modelErr, draftErr error
		request.Model, modelErr = resolveModel(ctx, r.transport, r.model)
		request.DraftModel, draftErr = resolveModel(ctx, r.transport, request.DraftModel)
		if err := cmp.Or(modelErr, draftErr); err != nil {
			return nil, err
		}
		return generate(ctx, r.transport, request, options.OnProgress, emit)
	}
}

func generate(
	ctx context.Context, t *transport, request *v1.GenerateRequest, onProgress func(Progress), emit func(Delta) bool,
) (*GenerateResult, error) {
	var (
		whole   collector
		touched bool
		result  *GenerateResult
	)
	err := stream(ctx, t, request, &touched, func(response *v1.GenerateResponse) (bool, error) {
		switch event := response.Event.(type) {
		case *v1.GenerateResponse_Progress:
			report(onProgress, event.Progress)
		case *v1.GenerateResponse_Delta:
			touched = true
			delta := fromDelta(event.Delta)
			whole.add(delta)
			if !emit(delta) {
				return false, abandoned()
			}
		case *v1.GenerateResponse_Result:
			result = whole.finish(request.ReplyStart, event.Result)
		}
		return result != nil, nil
	})
	return result, err
}
