package anelm

import (
	"cmp"
	"context"

	v1 "anelm/anelmv1"
)

// SessionPoint is a place in a session, all before which is kept: [TurnsBack], [AtLength] or
// [AfterMessage].
type SessionPoint interface {
	toPoint() *v1.SessionPoint
}

// TurnsBack is before the last so many turns. One starts at a user message after another role's.
type TurnsBack int

// AtLength is after so many messages or, in a token session, tokens.
type AtLength int

// AfterMessage is just after the message with this id.
type AfterMessage string

func (n TurnsBack) toPoint() *v1.SessionPoint {
	return &v1.SessionPoint{Kind: &v1.SessionPoint_TurnsBack{TurnsBack: narrow(int(n))}}
}

func (n AtLength) toPoint() *v1.SessionPoint {
	return &v1.SessionPoint{Kind: &v1.SessionPoint_Length{Length: narrow(int(n))}}
}

func (id AfterMessage) toPoint() *v1.SessionPoint {
	return &v1.SessionPoint{Kind: &v1.SessionPoint_AfterMessageId{AfterMessageId: string(id)}}
}

// toPoint lets point be nil.
func toPoint(point SessionPoint) *v1.SessionPoint {
	if point == nil {
		return nil
	}
	return point.toPoint()
}

// SessionChange is the outcome of adding to a session.
type SessionChange struct {
	Session           SessionSummary
	MessageIDs        []string // of the new messages, in order
	DroppedMessageIDs []string
}

// AppendOptions are the settings of [Session.Append].
type AppendOptions struct {
	// Wait ends the call only once the KV cache holds the input, which stays even if that fails.
	Wait      bool
	Priority  Priority // default: normal with Wait, else background
	RequestID string   // a repeat adds nothing; default: a new id
}

// Append adds to the session without asking for a reply, and has it computed ahead of the next turn.
func (s *Session) Append(ctx context.Context, input Input, options *AppendOptions) (*SessionChange, error) {
	o := orZero(options)
	converted, inputErr := toInput(input, s.plain)
	priority, priorityErr := toEnum[v1.Priority](o.Priority)
	if err := cmp.Or(inputErr, priorityErr); err != nil {
		return nil, err
	}
	response, err := unary[v1.AppendSessionResponse](ctx, s.transport, &v1.AppendSessionRequest{
		Session:   s.id,
		Input:     converted,
		Wait:      o.Wait,
		Priority:  priority,
		RequestId: s.transport.requestID(o.RequestID),
	})
	if err != nil {
		return nil, err
	}
	return &SessionChange{fromSession(response.Session), response.MessageIds, response.DroppedMessageIds}, nil
}

// Rewind drops all after the point. Without one, it takes back the last turn.
func (s *Session) Rewind(ctx context.Context, point SessionPoint) (*SessionSummary, error) {
	if point == nil {
		point = TurnsBack(1)
	}
	request := &v1.RewindSessionRequest{Session: s.id, Point: toPoint(point)}
	response, err := unary[v1.RewindSessionResponse](ctx, s.transport, request)
	if err != nil {
		return nil, err
	}
	return new(fromSession(response.Session)), nil
}

// MessageRange includes both of its ends.
type MessageRange struct {
	FirstID string
	LastID  string // default: the first
}

// ReplaceMessages puts messages, such as a summary or none, in the place of a range.
func (s *Session) ReplaceMessages(ctx context.Context, old MessageRange, messages ...Message) (*SessionChange, error) {
	converted, err := toMessages(messages)
	if err != nil {
		return nil, err
	}
	response, err := unary[v1.ReplaceMessagesResponse](ctx, s.transport, &v1.ReplaceMessagesRequest{
		Session: s.id, FirstMessageId: old.FirstID, LastMessageId: old.LastID, Messages: converted,
	})
	if err != nil {
		return nil, err
	}
	return &SessionChange{Session: fromSession(response.Session), MessageIDs: response.MessageIds}, nil
}

// ForkOptions describe the copy of a session.
type ForkOptions struct {
	Name       string
	Point      SessionPoint // how much to copy; default: all
	Persistent bool         // does not follow from the original's
	Model      string       // another one for a chat; the copy then shares no cache
}

// Fork copies the session as of its last finished turn. The two share their KV cache.
func (s *Session) Fork(ctx context.Context, options *ForkOptions) (*Session, error) {
	o := orZero(options)
	model, err := resolveModel(ctx, s.transport, o.Model)
	if err != nil {
		return nil, err
	}
	response, err := unary[v1.ForkSessionResponse](ctx, s.transport, &v1.ForkSessionRequest{
		Session: s.id, Name: o.Name, Point: toPoint(o.Point), Persistent: o.Persistent, Model: model,
	})
	if err != nil {
		return nil, err
	}
	return newSession(s.transport, response.Session), nil
}
