package anelm

import (
	"time"

	v1 "anelm/anelmv1"
)

// SessionKind is what a session stores.
type SessionKind string

// Messages, or token ids.
const (
	SessionChat   SessionKind = "chat"
	SessionTokens SessionKind = "tokens"
)

// Overflow is what a chat does when it no longer fits the context.
type Overflow string

// It fails with [ErrContextOverflow], or loses its oldest messages, but for system messages and the
// first user message.
const (
	OverflowError      Overflow = "error"
	OverflowDropOldest Overflow = "drop_oldest"
)

// SessionSummary is a session as of its last finished turn, without its content.
type SessionSummary struct {
	ID            string
	Name          string
	App           string
	Model         string
	ModelRevision string // the Hub commit that it keeps to; empty for a folder
	Kind          SessionKind
	Overflow      Overflow
	Persistent    bool
	CacheScope    string
	MessageCount  int
	TokenCount    int
	CachedTokens  int // those that the KV cache holds now
	Busy          bool
	CreateTime    time.Time
	UpdateTime    time.Time
}

// SessionInfo is a session with its content.
type SessionInfo struct {
	SessionSummary
	Messages []Message // of a chat session
	TokenIDs []int32   // of a token session
}

func fromSession(s *v1.Session) SessionSummary {
	return SessionSummary{
		ID:            s.GetId(),
		Name:          s.GetName(),
		App:           s.GetApp(),
		Model:         s.GetModel(),
		ModelRevision: s.GetModelRevision(),
		Kind:          fromEnum[SessionKind](s.GetKind()),
		Overflow:      fromEnum[Overflow](s.GetOverflow()),
		Persistent:    s.GetPersistent(),
		CacheScope:    s.GetCacheScope(),
		MessageCount:  int(s.GetMessageCount()),
		TokenCount:    int(s.GetTokenCount()),
		CachedTokens:  int(s.GetCachedTokens()),
		Busy:          s.GetBusy(),
		CreateTime:    s.GetCreateTime().AsTime(),
		UpdateTime:    s.GetUpdateTime().AsTime(),
	}
}
