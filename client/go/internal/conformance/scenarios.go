package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"anelm"
)

type person struct {
	Name string `json:"name"`
	Age  int    `json:"age"`
}

type terms struct {
	A int `json:"a"`
	B int `json:"b"`
}

var (
	calls []terms
	tools = []anelm.Tool{anelm.NewTool("add", "", func(_ context.Context, t terms) (string, error) {
		calls = append(calls, t)
		if t.A < 0 {
			return "", errors.New("no negatives")
		}
		return fmt.Sprint("total ", t.A+t.B), nil
	})}
)

var scenarios = map[string]func(){
	"one_shot": func() {
		result := must(ask("chat", "Hello", &anelm.GenerateOptions{Seed: new(uint64(7))}))
		see("text", result.Text)
		see("finish_reason", result.FinishReason)
		see("seed", result.Seed)
		see("backend", result.Backend)
	},
	"stream": func() {
		reply := client.Generate(ctx, "slow", anelm.Text("Hello"), nil)
		var texts []string
		tokens := 0
		for delta, err := range reply.Deltas() {
			check(err)
			if delta.Text != "" {
				texts = append(texts, delta.Text)
			}
			tokens += len(delta.TokenIDs)
		}
		see("text", strings.Join(texts, ""))
		see("many", len(texts) > 1)
		see("counted", tokens == must(reply.Wait()).Usage.GeneratedTokens)
	},
	"limits": func() {
		result := must(ask("chat", "Ramble", &anelm.GenerateOptions{MaxTokens: 3}))
		see("finish_reason", result.FinishReason)
		see("generated_tokens", result.Usage.GeneratedTokens)
		see("text", must(ask("chat", "Hello", &anelm.GenerateOptions{Stop: []string{","}})).Text)
	},
	"reasoning": func() {
		result := must(ask("chat", "Ponder", nil))
		see("reasoning", strings.TrimSpace(result.Reasoning))
		see("text", result.Text)
	},
	"model_path": func() {
		see("relative", must(ask("./local", "First", nil)).Text)
		see("bare", must(ask("local", "First", nil)).Text)
		see("home", must(ask("~/local", "First", nil)).Text)
	},
	"errors": func() {
		seeError("model", errorOf(ask("./missing", "Hello", nil)))
		seeError("session", errorOf(client.OpenSession(ctx, "missing")))
		seeError("request", errorOf(ask("chat", "Hello", &anelm.GenerateOptions{Temperature: new(-1.0)})))
	},
	"cancel": func() {
		session := sessionAfter("slow")
		turn, cancel := context.WithCancel(ctx)
		seeError("error", read(session.Send(turn, anelm.Text("Ramble"), nil), cancel))
		see("text", send(session, "First").Text)
		seeRoles(session)
	},
	"abandon": func() {
		session := sessionAfter("slow")
		for _, err := range session.Send(ctx, anelm.Text("Ramble"), nil).Deltas() {
			check(err)
			break
		}
		see("text", send(session, "First").Text)
		seeRoles(session)
	},
	"timeout": func() {
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		seeError("error", errorOf(client.Generate(brief, "slow", anelm.Text("Ramble"), nil).Wait()))
	},

	"session": func() {
		notes := anelm.NewClient(&anelm.ClientOptions{App: "notes"})
		created := must(notes.CreateSession(ctx, "chat", &anelm.SessionOptions{Name: "trip", System: "Be brief."}))
		send(created, "First")
		result := send(created, "Second")
		see("text", result.Text)
		see("cached", result.Usage.CachedTokens > 0)
		opened := must(notes.OpenSession(ctx, "trip"))
		see("app", must(opened.Get(ctx)).App)
		seeTexts("texts", opened)
		seeEach("listed", must(notes.ListSessions(ctx, nil)), func(s anelm.SessionSummary) any { return s.Name })
		check(opened.Delete(ctx))
		see("remaining", len(must(notes.ListSessions(ctx, nil))))
	},
	"interrupt": func() {
		session := sessionAfter("slow")
		reply := session.Send(ctx, anelm.Text("Ramble"), nil)
		check(read(reply, func() { must(session.Interrupt(ctx)) }))
		see("finish_reason", must(reply.Wait()).FinishReason)
		seeRoles(session)
	},
	"fork": func() {
		original := sessionAfter("chat", "First")
		fork := must(original.Fork(ctx, nil))
		send(fork, "Second")
		seeTexts("original", original)
		seeTexts("fork", fork)
	},
	"rewind": func() {
		session := sessionAfter("chat", "First", "Second")
		must(session.Rewind(ctx, nil))
		seeTexts("texts", session)
	},
	"append": func() {
		session := sessionAfter("chat")
		must(session.Append(ctx, anelm.Text("First"), nil))
		seeRoles(session)
		see("text", must(session.Send(ctx, nil, nil).Wait()).Text)
	},

	"typed": func() {
		var found person
		check(client.Extract(ctx, "chat", anelm.Text("Person"), &found, nil))
		see("name", found.Name)
		see("age", found.Age)
	},
	"typed_cut": func() {
		options := &anelm.GenerateOptions{MaxTokens: 3}
		seeError("error", client.Extract(ctx, "chat", anelm.Text("Person"), &person{}, options))
	},

	"tools": func() {
		see("text", must(client.RunTools(ctx, "chat", anelm.Text("Sum"), tools, nil).Wait()).Text)
		seeEach("arguments", calls, func(t terms) any { return fmt.Sprintf("%d,%d", t.A, t.B) })
	},
	"tools_in_session": func() {
		session := must(client.CreateSession(ctx, "chat", &anelm.SessionOptions{Tools: tools}))
		see("text", must(session.RunTools(ctx, anelm.Text("Sum"), tools, nil).Wait()).Text)
		seeRoles(session)
	},
	"tool_fails": func() {
		see("text", must(client.RunTools(ctx, "chat", anelm.Text("Break"), tools, nil).Wait()).Text)
	},
	"tool_rounds": func() {
		options := &anelm.ToolLoopOptions{MaxRounds: 2}
		seeError("error", errorOf(client.RunTools(ctx, "chat", anelm.Text("Loop"), tools, options).Wait()))
		see("calls", len(calls))
	},

	"embed": func() {
		options := &anelm.EmbedOptions{Dimensions: 8}
		vectors := must(client.Embed(ctx, "embedder", []string{"a", "b", "a"}, options)).Embeddings
		seeEach("lengths", vectors, func(e anelm.Embedding) any { return len(e.Values) })
		see("second", slices.Equal(vectors[0].Values, vectors[1].Values))
		see("third", slices.Equal(vectors[0].Values, vectors[2].Values))
	},
	"pull": func() {
		stages := map[anelm.Stage]bool{}
		options := &anelm.PullOptions{OnProgress: func(p anelm.Progress) { stages[p.Stage] = true }}
		see("name", must(client.PullModel(ctx, "test/tiny", options)).Name)
		see("progress", stages[anelm.StageDownloading])
		models := must(client.ListModels(ctx))
		see("listed", slices.ContainsFunc(models, func(m anelm.ModelInfo) bool { return m.Name == "test/tiny" }))
	},

	"default_socket":   func() { see("text", must(ask("chat", "First", nil)).Text) },
	"untrusted_socket": func() { seeError("error", errorOf(ask("chat", "First", nil))) },
	"missing_daemon": func() {
		harness("stop")
		client = anelm.NewClient(nil)
		_, err := ask("chat", "First", nil)
		seeError("error", err)
		see("names_socket", strings.Contains(fmt.Sprint(err), os.Getenv("ANELM_SOCKET")))
		harness("start")
		see("text", must(ask("chat", "First", nil)).Text)
	},
	"restart": func() {
		session := must(client.CreateSession(ctx, "chat", &anelm.SessionOptions{Persistent: true}))
		send(session, "First")
		harness("restart")
		send(session, "Second")
		seeTexts("texts", session)
	},
	"killed": func() {
		seeError("error", read(client.Generate(ctx, "slow", anelm.Text("Ramble"), nil), func() { harness("kill") }))
		harness("start")
		see("text", must(ask("chat", "First", nil)).Text)
	},
	"lost_turn": func() {
		session := sessionAfter("chat")
		harness("lose-answer")
		result := send(session, "First")
		see("text", result.Text)
		see("replayed", result.Replayed)
		seeTexts("texts", session)
	},
	"lost_rewind": func() {
		session := sessionAfter("chat", "First", "Second")
		harness("lose-answer")
		seeError("error", errorOf(session.Rewind(ctx, anelm.TurnsBack(1))))
		seeTexts("texts", session)
	},
}
