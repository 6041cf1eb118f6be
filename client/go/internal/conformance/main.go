// Conformance is this SDK's runner for tests/conformance.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"anelm"
)

var (
	ctx    = context.Background()
	client = anelm.NewClient(nil)
)

func main() {
	name := strings.Join(os.Args[1:], " ")
	if name == "--list" {
		for name := range scenarios {
			fmt.Println(name)
		}
	} else if scenario, ok := scenarios[name]; ok {
		scenario()
	} else {
		log.Fatalf("no scenario %q; --list names them", name)
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func see(key string, value any) { fmt.Printf("%s=%v\n", key, value) }

func seeEach[T any](key string, values []T, part func(T) any) {
	var parts []string
	for _, value := range values {
		parts = append(parts, fmt.Sprint(part(value)))
	}
	see(key, strings.Join(parts, ","))
}

func seeError(key string, err error) {
	if err == nil {
		see(key, "none")
		return
	}
	failure, ok := errors.AsType[*anelm.Error](err)
	if !ok || !errors.Is(err, failure.Reason) ||
		errors.Is(err, context.Canceled) != (failure.Reason == anelm.ErrCancelled) ||
		errors.Is(err, context.DeadlineExceeded) != (failure.Reason == anelm.ErrDeadlineExceeded) {
		log.Panicf("errors.Is and errors.As disagree about %#v", err)
	}
	see(key, failure.Reason)
}

func seeTexts(key string, session *anelm.Session) {
	seeEach(key, must(session.Get(ctx)).Messages, func(m anelm.Message) any { return m.Text })
}

func seeRoles(session *anelm.Session) {
	seeEach("roles", must(session.Get(ctx)).Messages, func(m anelm.Message) any { return m.Role })
}

func harness(request string) {
	fmt.Printf("!%s\n", request)
	must(fmt.Scanln(new(string)))
}

func ask(model string, prompt anelm.Text, options *anelm.GenerateOptions) (*anelm.GenerateResult, error) {
	return client.Generate(ctx, model, prompt, options).Wait()
}

func send(session *anelm.Session, prompt anelm.Text) *anelm.GenerateResult {
	return must(session.Send(ctx, prompt, nil).Wait())
}

func sessionAfter(model string, prompts ...anelm.Text) *anelm.Session {
	session := must(client.CreateSession(ctx, model, nil))
	for _, prompt := range prompts {
		send(session, prompt)
	}
	return session
}

// read gives the error that the loop yields.
func read(reply *anelm.Reply, atFirst func()) error {
	for _, err := range reply.Deltas() {
		if err != nil {
			return err
		}
		atFirst()
		atFirst = func() {}
	}
	return nil
}
