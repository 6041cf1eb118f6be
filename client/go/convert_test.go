package anelm

import (
	"errors"
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	v1 "anelm/anelmv1"
)

func TestEveryOptionReachesTheRequest(t *testing.T) {
	got, err := GenerateOptions{
		Temperature: new(0.0), TopK: new(2), TopP: new(0.5), MinP: new(0.25), RepetitionPenalty: new(3.0),
		PresencePenalty: new(4.0), FrequencyPenalty: new(5.0), LogitBias: map[int32]float64{6: -7},
		Seed: new(uint64(8)), MaxTokens: math.MaxInt, Stop: []string{"a"}, Constraint: JSONObject{},
		ToolUse:   ToolUse{ToolChoiceRequired, "b", true, true, true},
		Reasoning: Reasoning{new(false), new(9)}, Logprobs: new(0), ReplyStart: "c",
		Priority: PriorityBackground, RequestID: "d", CacheScope: "e", DraftModel: "f",
		NoSpeculation: true, NoFallback: true, IgnoreEndTokens: true,
	}.toRequest()
	want := &v1.GenerateRequest{}
	err = errors.Join(err, prototext.Unmarshal([]byte(`
		sampling {
			temperature: 0 top_k: 2 top_p: 0.5 min_p: 0.25 repetition_penalty: 3 presence_penalty: 4
			frequency_penalty: 5 logit_bias { key: 6 value: -7 } seed: 8
		}
		max_tokens: 2147483647 stop: "a" constraint { json_object: true }
		tool_use { choice: TOOL_CHOICE_REQUIRED name: "b" single_call: true strict: true drop_if_unsupported: true }
		reasoning { enabled: false budget_tokens: 9 } logprobs: 0 reply_start: "c"
		priority: PRIORITY_BACKGROUND request_id: "d" cache_scope: "e" draft_model: "f"
		no_speculation: true no_fallback: true ignore_end_tokens: true`), want))
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func TestAnEnumValueOfANewerDaemonIsUnknown(t *testing.T) {
	if got := fromEnum[FinishReason](v1.FinishReason(99)); got != "unknown" {
		t.Errorf("got %q", got)
	}
}

func TestASchemaKeepsTheOrderOfTheFields(t *testing.T) {
	got, err := SchemaFor[*struct {
		Z []string  `json:"z" jsonschema:"Last letter"`
		A *int      `json:"a,omitempty"`
		M time.Time `json:"m"`
	}]()
	const want = `{"type":"object","properties":{` +
		`"z":{"type":"array","items":{"type":"string"},"description":"Last letter"},` +
		`"a":{"type":["null","integer"]},"m":{"type":"string","format":"date-time"}},` +
		`"required":["z","m"],"additionalProperties":false}`
	if err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}
