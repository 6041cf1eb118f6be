package anelm

import v1 "anelm/anelmv1"

// Role is who speaks in a message.
type Role string

// The roles.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one entry of a conversation. A control token's spelling in it stays plain text.
type Message struct {
	Role       Role
	Text       string
	Reasoning  string // the assistant's thought, without its markers
	ToolCalls  []ToolCall
	Name       string // the speaker's or the tool's, for templates that show it
	ToolCallID string // in a tool message, the call that it answers
	ID         string // set by a session; never sent
}

// ToolCall is the assistant's request to run a tool.
type ToolCall struct {
	ID   string
	Name string
	// ArgumentsJSON is an object, as text, since the order of its keys shows in the prompt.
	ArgumentsJSON string
}

// SystemMessage gives standing instructions.
func SystemMessage(text string) Message { return Message{Role: RoleSystem, Text: text} }

// UserMessage is what the person or the app says.
func UserMessage(text string) Message { return Message{Role: RoleUser, Text: text} }

// AssistantMessage is what the model said.
func AssistantMessage(text string) Message { return Message{Role: RoleAssistant, Text: text} }

// ToolMessage answers a call.
func ToolMessage(call ToolCall, text string) Message {
	return Message{Role: RoleTool, Text: text, Name: call.Name, ToolCallID: call.ID}
}

func toMessages(messages []Message) ([]*v1.Message, error) {
	converted := make([]*v1.Message, len(messages))
	for i, message := range messages {
		role, err := toEnum[v1.Role](message.Role)
		if err != nil {
			return nil, err
		}
		converted[i] = &v1.Message{
			Role: role, Parts: toParts(message), Name: message.Name, ToolCallId: message.ToolCallID,
		}
	}
	return converted, nil
}

func toParts(message Message) (parts []*v1.Part) {
	if message.Reasoning != "" {
		parts = append(parts, &v1.Part{Kind: &v1.Part_Reasoning{Reasoning: message.Reasoning}})
	}
	if message.Text != "" || len(message.ToolCalls) == 0 {
		parts = append(parts, &v1.Part{Kind: &v1.Part_Text{Text: message.Text}})
	}
	for _, call := range message.ToolCalls {
		call := &v1.ToolCall{Id: call.ID, Name: call.Name, ArgumentsJson: call.ArgumentsJSON}
		parts = append(parts, &v1.Part{Kind: &v1.Part_ToolCall{ToolCall: call}})
	}
	return parts
}

func fromMessage(m *v1.Message) Message {
	message := Message{Role: fromEnum[Role](m.Role), Name: m.Name, ToolCallID: m.ToolCallId, ID: m.Id}
	for _, part := range m.Parts {
		message.Text += part.GetText()
		message.Reasoning += part.GetReasoning()
		if call := part.GetToolCall(); call != nil {
			message.ToolCalls = append(message.ToolCalls, ToolCall{call.Id, call.Name, call.ArgumentsJson})
		}
	}
	return message
}
