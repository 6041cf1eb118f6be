package anelm

import (
	"cmp"
	"context"
	"time"

	v1 "anelm/anelmv1"
)

// Session is a handle to a conversation that the daemon keeps, with its KV cache. The session
// outlives the handle and the process; [Session.Delete] ends it. A handle is safe for concurrent
// use, but a session takes one turn or edit at a time, and a second is [ErrSessionBusy].
type Session struct {
	transport *transport
	id, name  string
	plain     plainText
}

// SessionOptions describe a new session.
type SessionOptions struct {
	Name     string    // unique within the app
	System   string    // a system message, which comes before Messages
	Messages []Message // the first ones
	// These three are as in [Chat], for all of its turns. Time defaults to its creation.
	Tools     []Tool
	Variables map[string]any
	Time      time.Time

	Persistent bool        // keeps it on disk, so that it outlives the daemon
	Kind       SessionKind // default: chat
	Overflow   Overflow    // default: an error
	CacheScope string      // as in GenerateOptions
}

// CreateSession fails with [ErrSessionExists] if the name is taken.
func (c *Client) CreateSession(ctx context.Context, model string, options *SessionOptions) (*Session, error) {
	o := orZero(options)
	if o.System != "" {
		o.Messages = append([]Message{SystemMessage(o.System)}, o.Messages...)
	}
	chat, chatErr := Chat{o.Messages, o.Tools, o.Variables, o.Time}.toChat()
	kind, kindErr := toEnum[v1.SessionKind](o.Kind)
	overflow, overflowErr := toEnum[v1.Overflow](o.Overflow)
	model, modelErr := resolveModel(ctx, c.transport, model)
	if err := cmp.Or(chatErr, kindErr, overflowErr, modelErr); err != nil {
		return nil, err
	}
	response, err := unary[v1.CreateSessionResponse](ctx, c.transport, &v1.CreateSessionRequest{
		Model:      model,
		Name:       o.Name,
		Kind:       kind,
		Messages:   chat.Messages,
		Options:    chat.Options,
		Persistent: o.Persistent,
		Overflow:   overflow,
		CacheScope: o.CacheScope,
	})
	if err != nil {
		return nil, err
	}
	return newSession(c.transport, response.Session), nil
}

// OpenSession finds a session by id, or by name among this app's.
func (c *Client) OpenSession(ctx context.Context, idOrName string) (*Session, error) {
	response, err := unary[v1.GetSessionResponse](ctx, c.transport, &v1.GetSessionRequest{Session: idOrName})
	if err != nil {
		return nil, err
	}
	return newSession(c.transport, response.Session), nil
}

// ListSessionsOptions choose the sessions to list.
type ListSessionsOptions struct {
	AllApps bool // includes those of the user's other apps
}

// ListSessions gives the oldest first.
func (c *Client) ListSessions(ctx context.Context, options *ListSessionsOptions) ([]SessionSummary, error) {
	request := &v1.ListSessionsRequest{AllApps: orZero(options).AllApps}
	response, err := unary[v1.ListSessionsResponse](ctx, c.transport, request)
	return convertAll(response.GetSessions(), fromSession), err
}

func newSession(t *transport, s *v1.Session) *Session {
	session := &Session{transport: t, id: s.GetId(), name: s.GetName()}
	if s.GetKind() == v1.SessionKind_SESSION_KIND_TOKENS {
		session.plain = asRawText
	}
	return session
}

// ID finds the session again, from any of the user's apps.
func (s *Session) ID() string { return s.id }

// Name may be empty.
func (s *Session) Name() string { return s.name }

// Send asks for a turn, which is taken when the [Reply] is read. With a nil input, it answers what
// the session holds. The input and the reply join the session when the reply ends or is interrupted.
// A cancel or an error leaves it as it was.
func (s *Session) Send(ctx context.Context, input Input, options *GenerateOptions) *Reply {
	return s.responder().reply(ctx, input, orZero(options))
}

func (s *Session) responder() responder {
	return responder{transport: s.transport, session: s.id, plain: s.plain}
}

// Interrupt ends the turn in progress and keeps what was said. It reports whether there was a turn.
func (s *Session) Interrupt(ctx context.Context) (bool, error) {
	response, err := unary[v1.InterruptSessionResponse](ctx, s.transport, &v1.InterruptSessionRequest{Session: s.id})
	return response.GetInterrupted(), err
}

// Get gives the session with its content, as of its last finished turn.
func (s *Session) Get(ctx context.Context) (*SessionInfo, error) {
	response, err := unary[v1.GetSessionResponse](ctx, s.transport, &v1.GetSessionRequest{Session: s.id})
	if err != nil {
		return nil, err
	}
	session := response.Session
	return &SessionInfo{fromSession(session), convertAll(session.GetMessages(), fromMessage), session.GetTokenIds()}, nil
}

// Delete ends the session. A turn in progress fails with [ErrCancelled].
func (s *Session) Delete(ctx context.Context) error {
	_, err := unary[v1.DeleteSessionResponse](ctx, s.transport, &v1.DeleteSessionRequest{Session: s.id})
	return err
}
