package anelm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "anelm/anelmv1"
)

const defaultMaxRounds = 8

// ToolLoopOptions are the settings of a tool loop.
type ToolLoopOptions struct {
	// GenerateOptions are for each reply. A forced tool choice and ReplyStart bind only the first.
	GenerateOptions
	// MaxRounds limits the replies whose calls are answered. Default 8; then [ErrToolRoundsExceeded].
	MaxRounds int
	// OnMessage gets each reply and each tool's result, in order: what a chat needs in order to go on.
	OnMessage func(Message)
}

// RunTools offers the model the tools, and runs those that it calls until it answers. They run one
// at a time, on the goroutine that reads the reply, which has the pieces of every round and the last
// round's result. The options must not change until then.
func (c *Client) RunTools(ctx context.Context, model string, input Input, tools []Tool, options *ToolLoopOptions) *Reply {
	first, inputErr := toInput(input, asUserMessage)
	offered, toolsErr := toTools(tools)
	if err := cmp.Or(inputErr, toolsErr); err != nil {
		return &Reply{write: failing(err)}
	}
	chat := first.GetChat()
	if chat == nil {
		return &Reply{write: failing(fail(ErrInvalidRequest, "only a chat can call tools; give Text or Messages"))}
	}
	chat.Options = cmp.Or(chat.Options, &v1.TemplateOptions{})
	chat.Options.Tools = append(chat.Options.Tools, offered...)
	next := func(added []*v1.Message) *v1.Input {
		chat.Messages = append(chat.Messages, added...)
		return first
	}
	return toolLoop{c.responder(model), slices.Clone(tools), orZero(options), next}.reply(ctx, first)
}

// RunTools is [Client.RunTools] in a session that was created with these tools. Each reply is a
// turn, so a loop that is cut short leaves its finished turns in the session; rewinding by
// TurnsBack(1) drops them all.
func (s *Session) RunTools(ctx context.Context, input Input, tools []Tool, options *ToolLoopOptions) *Reply {
	first, err := toInput(input, s.plain)
	if err != nil {
		return &Reply{write: failing(err)}
	}
	next := func(added []*v1.Message) *v1.Input {
		results := added[1:] // The session already holds the reply.
		return &v1.Input{Kind: &v1.Input_Chat{Chat: &v1.Chat{Messages: results}}}
	}
	return toolLoop{s.responder(), slices.Clone(tools), orZero(options), next}.reply(ctx, first)
}

type toolLoop struct {
	responder responder
	tools     []Tool
	options   ToolLoopOptions
	// next gives a round's input from the last reply and the results of its calls.
	next func(added []*v1.Message) *v1.Input
}

func (l toolLoop) reply(ctx context.Context, input *v1.Input) *Reply {
	maxRounds := cmp.Or(l.options.MaxRounds, defaultMaxRounds)
	if maxRounds < 0 {
		return &Reply{write: failing(fail(ErrInvalidRequest, "MaxRounds must be at least 1"))}
	}
	if slices.ContainsFunc(l.tools, func(tool Tool) bool { return tool.Name == "" || tool.Run == nil }) {
		return &Reply{write: failing(fail(ErrInvalidRequest, "each tool of a tool loop needs a Name and a Run"))}
	}
	return &Reply{write: func(emit func(Delta) bool) (*GenerateResult, error) {
		for round := 0; ; round++ {
			result, err := l.responder.writer(ctx, input, l.optionsAfter(round))(emit)
			if err != nil {
				return nil, err
			}
			l.announce(result.Message)
			// A reply that calls a tool without code is the caller's to answer.
			if result.FinishReason != FinishToolCalls || slices.ContainsFunc(result.Message.ToolCalls, l.lacks) {
				return result, nil
			}
			if round == maxRounds {
				return nil, fail(ErrToolRoundsExceeded, "the model still calls tools after %d rounds; "+
					"allow more with MaxRounds, or make the tools' results clearer", maxRounds)
			}
			added, err := l.answerAll(ctx, result.Message)
			if err != nil {
				return nil, err
			}
			input = l.next(added)
		}
	}}
}

// A choice that stayed forced would never let the model answer.
func (l toolLoop) optionsAfter(rounds int) GenerateOptions {
	options := l.options.GenerateOptions
	if rounds > 0 {
		options.ToolUse.Choice, options.ToolUse.Name, options.ReplyStart = "", "", ""
		if options.RequestID != "" {
			options.RequestID += fmt.Sprintf("/%d", rounds)
		}
	}
	return options
}

// answerAll gives the reply, and then the result of each of its calls.
func (l toolLoop) answerAll(ctx context.Context, reply Message) ([]*v1.Message, error) {
	added := []Message{reply}
	for _, call := range reply.ToolCalls {
		if err := contextError(ctx); err != nil {
			return nil, err
		}
		result := ToolMessage(call, strings.ToValidUTF8(l.answer(ctx, call), "\uFFFD"))
		l.announce(result)
		added = append(added, result)
	}
	return toMessages(added)
}

func (l toolLoop) indexFor(call ToolCall) int {
	return slices.IndexFunc(l.tools, func(tool Tool) bool { return tool.Name == call.Name })
}

func (l toolLoop) lacks(call ToolCall) bool { return l.indexFor(call) < 0 }

func (l toolLoop) answer(ctx context.Context, call ToolCall) string {
	result, err := l.tools[l.indexFor(call)].Run(ctx, call.ArgumentsJSON)
	if err != nil {
		return "error: " + err.Error()
	}
	return result
}

func (l toolLoop) announce(message Message) {
	if l.options.OnMessage != nil {
		l.options.OnMessage(message)
	}
}
