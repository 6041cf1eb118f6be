package anelm

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	v1 "anelm/anelmv1"
)

// Tool is a function that the prompt offers to the model. [NewTool] makes one of a Go function.
type Tool struct {
	Name string
	// Description says what it does, and when to call it.
	Description string
	// Parameters describes an object. Default: one with no properties.
	Parameters JSONSchema
	// Run answers a call; only a tool loop needs it. The model is told the message of an error.
	Run func(ctx context.Context, argumentsJSON string) (string, error)

	err error // from NewTool; it fails every call that offers the tool
}

// NewTool makes a tool whose parameters are the fields of the struct Arguments; see [SchemaFor].
// The model gets a string as it is, and any other result as JSON.
func NewTool[Arguments, Result any](
	name, description string, run func(context.Context, Arguments) (Result, error),
) Tool {
	tool := Tool{Name: name, Description: description}
	tool.Parameters, tool.err = SchemaFor[Arguments]()
	tool.Run = func(ctx context.Context, argumentsJSON string) (string, error) {
		var arguments Arguments
		if err := json.Unmarshal([]byte(argumentsJSON), &arguments); err != nil {
			return "", fmt.Errorf("the arguments do not fit: %w", err)
		}
		result, err := run(ctx, arguments)
		if err != nil {
			return "", err
		}
		return forModel(result)
	}
	return tool
}

func forModel(result any) (string, error) {
	if text, ok := result.(string); ok {
		return text, nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(result)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func toTools(tools []Tool) ([]*v1.Tool, error) {
	converted := make([]*v1.Tool, len(tools))
	for i, tool := range tools {
		if tool.err != nil {
			return nil, tool.err
		}
		converted[i] = &v1.Tool{Name: tool.Name, Description: tool.Description, ParametersJson: string(tool.Parameters)}
	}
	return converted, nil
}
