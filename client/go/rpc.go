package anelm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	v1 "anelm/anelmv1"
)

// pointerTo is a request, of a type that gRPC's client can be made for.
type pointerTo[T any] interface {
	*T
	proto.Message
}

func unary[Response, Request any, P pointerTo[Request]](ctx context.Context, t *transport, request P) (*Response, error) {
	if err := checkEncodable(request); err != nil {
		return nil, err
	}
	var answer *Response
	err := t.call(ctx, repeatable(request), new(false), func(conn *connection) error {
		client := connect.NewClient[Request, Response](conn, urlFor(request), connect.WithGRPC())
		response, err := client.CallUnary(ctx, connect.NewRequest[Request](request))
		if err != nil {
			return translate(ctx, err)
		}
		answer = response.Msg
		return nil
	})
	return answer, err
}

// stream gives read each response, until it says that one was the last, or fails. After a loss the
// stream starts again, unless read has set touched.
func stream[Response, Request any, P pointerTo[Request]](
	ctx context.Context, t *transport, request P, touched *bool, read func(*Response) (last bool, err error),
) error {
	if err := checkEncodable(request); err != nil {
		return err
	}
	return t.call(ctx, repeatable(request), touched, func(conn *connection) error {
		client := connect.NewClient[Request, Response](conn, urlFor(request), connect.WithGRPC())
		responses, err := client.CallServerStream(ctx, connect.NewRequest[Request](request))
		if err != nil {
			return translate(ctx, err)
		}
		defer responses.Close()
		for responses.Receive() && ctx.Err() == nil {
			last, err := read(responses.Msg())
			if err != nil {
				return err
			}
			if last {
				responses.Receive() // The outcome stands, whatever becomes of the trailers.
				return nil
			}
		}
		return translate(ctx, responses.Err())
	})
}

// Each file of the API has one service, and each request is named after its method.
func urlFor(request proto.Message) string {
	message := request.ProtoReflect().Descriptor()
	service := message.ParentFile().Services().Get(0).FullName()
	return fmt.Sprintf("http://localhost/%s/%s", service, strings.TrimSuffix(string(message.Name()), "Request"))
}

// repeatable is whether a request that reaches the daemon twice does, and answers, as if it had
// come once.
func repeatable(request proto.Message) bool {
	switch request := request.(type) {
	case *v1.GenerateRequest:
		return request.Session == "" || request.RequestId != ""
	case *v1.AppendSessionRequest:
		return request.RequestId != ""
	case *v1.RewindSessionRequest:
		return request.Point.GetTurnsBack() == 0
	case *v1.TokenizeRequest, *v1.DetokenizeRequest, *v1.ScoreRequest, *v1.EmbedRequest,
		*v1.GetSessionRequest, *v1.ListSessionsRequest, *v1.ListModelsRequest, *v1.GetModelRequest,
		*v1.PullModelRequest, *v1.LoadModelRequest, *v1.ListAliasesRequest, *v1.GetStatusRequest:
		return true
	}
	return false
}

// Once under way, a request that cannot be encoded would look like a lost connection.
func checkEncodable(request proto.Message) error {
	if _, err := proto.Marshal(request); err != nil {
		return fail(ErrInvalidRequest,
			"all text must be UTF-8 (%v); convert it, or mend it with strings.ToValidUTF8", err)
	}
	return nil
}

// translate explains why a call ended without its answer. err is nil if it ended with success.
func translate(ctx context.Context, err error) error {
	if err := contextError(ctx); err != nil {
		return err
	}
	if err == nil {
		return fail(ErrInternal, "the daemon's stream ended too soon")
	}
	status, ok := errors.AsType[*connect.Error](err)
	if !ok {
		status = connect.NewError(connect.CodeUnknown, err)
	}
	code, detail := status.Code(), status.Message()
	switch reason := status.Meta().Get("anelm-reason"); {
	case reason != "":
		return &Error{Reason: Reason(reason), Message: detail}
	case !connect.IsWireError(err), code == connect.CodeUnavailable, code == connect.CodeCanceled:
		return fail(ErrConnectionLost,
			"the connection to the daemon was lost (%s); check that it still runs, and try again", detail)
	case code == connect.CodeResourceExhausted && strings.Contains(detail, "larger than max"):
		return fail(ErrLimitExceeded, "the request is too large for the daemon (%s); send less, or "+
			"raise its setting `limits.request_bytes`", detail)
	case code == connect.CodeUnimplemented:
		return fail(ErrUnimplemented,
			"the daemon lacks this call; update anelmd, and check that the socket is its own")
	}
	return fail(ErrUnknown, "the call failed: %v", err)
}
