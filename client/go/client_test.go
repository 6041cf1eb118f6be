package anelm_test

// What the conformance suite leaves out. tests/e2e/test_go_sdk.py runs this, with a scripted daemon,
// in the folder of the models that tests/e2e/sdk_programs.py describes.

import (
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"anelm"
)

const (
	chat, slow    = "./chat", "./slow"
	hello, ramble = anelm.Text("Hello"), anelm.Text("Ramble")
)

func connect(t *testing.T) (context.Context, *anelm.Client) {
	if _, err := os.Stat(chat); err != nil {
		t.Skip("needs the daemon of tests/e2e/test_go_sdk.py")
	}
	return t.Context(), anelm.NewClient(nil)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func failsWith(t *testing.T, err, want error, message string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want %v with %q", err, want, message)
	}
}

func texts(messages []anelm.Message) (all []string) {
	for _, message := range messages {
		all = append(all, message.Text)
	}
	return all
}

func TestAReplyCopiesItsInputAndRunsOnce(t *testing.T) {
	ctx, client := connect(t)
	session := must(client.CreateSession(ctx, chat, nil))
	messages := anelm.Messages{anelm.UserMessage("Hello")}
	reply := session.Send(ctx, messages, nil)
	messages[0].Text = "Ramble"
	for range reply.Deltas() {
		failsWith(t, errorOf(reply.Wait()), anelm.ErrInvalidRequest, "after the loop")
	}
	for delta, err := range reply.Deltas() {
		t.Errorf("a second loop gave %v, %v", delta, err)
	}
	equal(t, must(reply.Wait()).Message, anelm.AssistantMessage("Hi there!"))
	equal(t, texts(must(session.Get(ctx)).Messages), []string{"Hello", "Hi there!"})
}

func TestATurnMayFollowACancelAtOnce(t *testing.T) {
	ctx, client := connect(t)
	session := must(client.CreateSession(ctx, slow, nil))
	for range 20 {
		reply := session.Send(ctx, ramble, nil)
		for range reply.Deltas() {
			break
		}
		failsWith(t, errorOf(reply.Wait()), context.Canceled, "leaving its loop")
	}
	equal(t, must(session.Get(ctx)).MessageCount, 0)
}

func TestASecondTurnDuringTheFirstIsRefused(t *testing.T) {
	ctx, client := connect(t)
	session := must(client.CreateSession(ctx, slow, nil))
	for range session.Send(ctx, ramble, nil).Deltas() {
		failsWith(t, errorOf(session.Send(ctx, hello, nil).Wait()), anelm.ErrSessionBusy, "")
		break
	}
}

func TestGoroutinesShareAClient(t *testing.T) {
	ctx, client := connect(t)
	var all sync.WaitGroup
	for range 50 {
		all.Go(func() { equal(t, must(client.Generate(ctx, chat, hello, nil).Wait()).Text, "Hi there!") })
	}
	all.Wait()
}

func TestEachConstraintHoldsTheAnswer(t *testing.T) {
	ctx, client := connect(t)
	for _, constraint := range []anelm.Constraint{
		anelm.Regex("7"), anelm.Choices{"7"}, anelm.Lark(`start: "7"`), anelm.JSONSchema(`{"const": 7}`),
	} {
		options := &anelm.GenerateOptions{Constraint: constraint}
		equal(t, must(client.Generate(ctx, chat, hello, options).Wait()).Text, "7")
	}
}

func TestExtractTakesAnotherSchemaAndTheStartOfTheReply(t *testing.T) {
	ctx, client := connect(t)
	options := &anelm.GenerateOptions{Constraint: anelm.JSONSchema(`{"const": "abc"}`), ReplyStart: `"a`}
	var text string
	equal(t, client.Extract(ctx, chat, hello, &text, options), nil)
	equal(t, text, "abc")
	failsWith(t, client.Extract(ctx, chat, hello, new(int), options), anelm.ErrInvalidOutput, "*int")
}

func TestAToolLoopReportsItsMessagesAndGivesResultsAsJSON(t *testing.T) {
	ctx, client := connect(t)
	type place struct {
		City string `json:"city"`
	}
	weather := anelm.NewTool("weather", "", func(_ context.Context, p place) ([]string, error) {
		return []string{"<5°", "raining in " + p.City}, nil
	})
	var messages []anelm.Message
	options := &anelm.ToolLoopOptions{OnMessage: func(m anelm.Message) { messages = append(messages, m) }}
	options.ToolUse.Name = "weather"
	must(client.RunTools(ctx, chat, anelm.Text("umbrella"), []anelm.Tool{weather}, options).Wait())
	equal(t, texts(messages), []string{"", `["<5°","raining in Oslo"]`, "Take one."})
	equal(t, messages[1].ToolCallID, messages[0].ToolCalls[0].ID)
}

func TestTextSurvivesTokenizingAndEachTokenIsScored(t *testing.T) {
	ctx, client := connect(t)
	const text = "naïve ☕\r\n\x00"
	ids := must(client.Tokenize(ctx, chat, anelm.Text(text), nil)).TokenIDs
	equal(t, must(client.Detokenize(ctx, chat, ids, nil)), text)
	var scored []int32
	for _, token := range must(client.Score(ctx, chat, anelm.Tokens(ids), &anelm.ScoreOptions{Context: hello})).Tokens {
		scored = append(scored, token.TokenID)
	}
	equal(t, scored, ids)
	var pieces []byte
	for _, place := range must(client.Generate(ctx, chat, hello, &anelm.GenerateOptions{Logprobs: new(2)}).Wait()).Logprobs {
		pieces = append(pieces, place.Chosen.Piece...)
	}
	equal(t, string(pieces), "Hi there!")
}

func TestMessagesCanBeReplacedAndAForkStartsAtAPoint(t *testing.T) {
	ctx, client := connect(t)
	session := must(client.CreateSession(ctx, chat, &anelm.SessionOptions{System: "Be brief."}))
	id := must(session.Send(ctx, hello, nil).Wait()).MessageID
	must(session.ReplaceMessages(ctx, anelm.MessageRange{FirstID: id}, anelm.AssistantMessage("Hi.")))
	equal(t, texts(must(session.Get(ctx)).Messages), []string{"Be brief.", "Hello", "Hi."})
	fork := must(session.Fork(ctx, &anelm.ForkOptions{Point: anelm.AtLength(1)}))
	equal(t, texts(must(fork.Get(ctx)).Messages), []string{"Be brief."})
}

func TestATokenSessionTakesTextAsRaw(t *testing.T) {
	ctx, client := connect(t)
	session := must(client.CreateSession(ctx, chat, &anelm.SessionOptions{Kind: anelm.SessionTokens}))
	must(session.Append(ctx, hello, nil))
	equal(t, must(client.Detokenize(ctx, chat, must(session.Get(ctx)).TokenIDs, nil)), "Hello")
}

func TestAModelCanBeLoadedSeenAndUnloaded(t *testing.T) {
	ctx, client := connect(t)
	model := must(client.LoadModel(ctx, chat, &anelm.LoadOptions{Pin: new(true), KeepAlive: new(time.Minute)}))
	pinned := map[string]bool{}
	for _, loaded := range must(client.GetStatus(ctx)).LoadedModels {
		pinned[loaded.Name] = loaded.Residency.Pinned
	}
	equal(t, pinned[model.Name], true)
	equal(t, must(client.UnloadModel(ctx, chat)), []string{model.Name})
	failsWith(t, errorOf(client.DeleteModel(ctx, "no/such", nil)), anelm.ErrModelNotFound, "no/such")
	equal(t, must(client.GetModel(ctx, chat)).Tools, true)
}

func TestARequestThatIsTooLargeSaysSoAndTheClientGoesOn(t *testing.T) {
	ctx, client := connect(t)
	_, err := client.Tokenize(ctx, chat, anelm.Text(strings.Repeat("x", 40e6)), nil)
	failsWith(t, err, anelm.ErrLimitExceeded, "request_bytes")
	equal(t, must(client.Generate(ctx, chat, hello, nil).Wait()).Text, "Hi there!")
}

func TestMistakesAreNamed(t *testing.T) {
	ctx, client := connect(t)
	ask := func(input anelm.Input) error { return errorOf(client.Generate(ctx, chat, input, nil).Wait()) }
	status := func(o anelm.ClientOptions) error { return errorOf(anelm.NewClient(&o).GetStatus(ctx)) }
	for message, err := range map[string]error{
		"UTF-8":               ask(anelm.Text("caf\xe9")),
		`"robot" is no`:       ask(anelm.Messages{{Role: "robot"}}),
		"encode as JSON":      ask(anelm.Chat{Variables: map[string]any{"f": ask}}),
		"address of":          client.Extract(ctx, chat, hello, 7, nil),
		"a Name and a Run":    errorOf(client.RunTools(ctx, chat, hello, []anelm.Tool{{Name: "f"}}, nil).Wait()),
		"only a chat":         errorOf(client.RunTools(ctx, chat, anelm.RawText("a"), nil, nil).Wait()),
		"printable ASCII":     status(anelm.ClientOptions{App: "café"}),
		"address has no path": status(anelm.ClientOptions{Socket: "unix:"}),
	} {
		failsWith(t, err, anelm.ErrInvalidRequest, message)
	}
	failsWith(t, client.Extract(ctx, chat, hello, new(chan int), nil), anelm.ErrInvalidConstraint, "chan int")
	failsWith(t, status(anelm.ClientOptions{Socket: strings.Repeat("x", 200)}), anelm.ErrNoDaemon, "too long")
}
