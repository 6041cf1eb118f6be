package anelm

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "anelm/anelmv1"
)

// Input is what a model reads: [Text], [Messages], [Chat], [RawText], [Tokens] or [Infill].
type Input interface {
	toInput(plainText) (*v1.Input, error)
}

// Text is one user message when a reply is asked for and in a chat session, and raw text elsewhere.
type Text string

// Messages go to the model's chat template. A session takes only the new ones.
type Messages []Message

// Chat is messages, with what else their template is given. A session keeps its own.
type Chat struct {
	Messages []Message
	Tools    []Tool
	// Variables are for the template, such as "enable_thinking". They must encode as JSON.
	Variables map[string]any
	// Time is what the template takes for the present. Default: the time of the call.
	Time time.Time
}

// RawText has no template. A control token's spelling in it is that token.
type RawText string

// Tokens are ids, which are used as they are.
type Tokens []int32

// Infill is a gap to fill, for a code model that has the tokens for it.
type Infill struct {
	Prefix, Suffix string
}

// plainText is what Text stands for.
type plainText int

const (
	asUserMessage plainText = iota
	asRawText
)

// toInput lets input be nil.
func toInput(input Input, plain plainText) (*v1.Input, error) {
	if input == nil {
		return nil, nil
	}
	return input.toInput(plain)
}

func (t Text) toInput(plain plainText) (*v1.Input, error) {
	if plain == asRawText {
		return RawText(t).toInput(plain)
	}
	return Messages{UserMessage(string(t))}.toInput(plain)
}

func (m Messages) toInput(plain plainText) (*v1.Input, error) {
	return Chat{Messages: m}.toInput(plain)
}

func (c Chat) toInput(plainText) (*v1.Input, error) {
	chat, err := c.toChat()
	return &v1.Input{Kind: &v1.Input_Chat{Chat: chat}}, err
}

func (t RawText) toInput(plainText) (*v1.Input, error) {
	return &v1.Input{Kind: &v1.Input_Text{Text: string(t)}}, nil
}

func (t Tokens) toInput(plainText) (*v1.Input, error) {
	return &v1.Input{Kind: &v1.Input_Tokens{Tokens: &v1.TokenIds{Ids: slices.Clone(t)}}}, nil
}

func (i Infill) toInput(plainText) (*v1.Input, error) {
	return &v1.Input{Kind: &v1.Input_Infill{Infill: &v1.Infill{Prefix: i.Prefix, Suffix: i.Suffix}}}, nil
}

func (c Chat) toChat() (*v1.Chat, error) {
	messages, messagesErr := toMessages(c.Messages)
	tools, toolsErr := toTools(c.Tools)
	if err := cmp.Or(messagesErr, toolsErr); err != nil {
		return nil, err
	}
	// A session's turn may not have options, even empty ones.
	if len(tools) == 0 && len(c.Variables) == 0 && c.Time.IsZero() {
		return &v1.Chat{Messages: messages}, nil
	}
	options := &v1.TemplateOptions{Tools: tools}
	if len(c.Variables) > 0 {
		variables, err := json.Marshal(c.Variables)
		if err != nil {
			return nil, fail(ErrInvalidRequest, "a template's variables must encode as JSON: %v", err)
		}
		options.VariablesJson = string(variables)
	}
	if !c.Time.IsZero() {
		options.Time = timestamppb.New(c.Time)
	}
	return &v1.Chat{Messages: messages, Options: options}, nil
}
