// Chat is a chat in the terminal. Ctrl-D ends it.
//
// Usage: chat [-model MODEL]
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"anelm"
)

func main() {
	model := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "the model to talk to")
	flag.Parse()
	if err := chat(context.Background(), *model); err != nil {
		log.Fatal(err)
	}
}

func chat(ctx context.Context, model string) error {
	client := anelm.NewClient(&anelm.ClientOptions{App: "com.example.chat"})
	session, err := client.CreateSession(ctx, model, &anelm.SessionOptions{
		System:   "You are a helpful assistant. Be brief.",
		Overflow: anelm.OverflowDropOldest,
	})
	if err != nil {
		return err
	}
	defer session.Delete(ctx)

	options := &anelm.GenerateOptions{Priority: anelm.PriorityInteractive}
	lines := bufio.NewScanner(os.Stdin)
	for fmt.Fprint(os.Stderr, "> "); lines.Scan(); fmt.Fprint(os.Stderr, "> ") {
		// Only the new line is sent: the daemon has the history, and its KV cache.
		for delta, err := range session.Send(ctx, anelm.Text(lines.Text()), options).Deltas() {
			if err != nil {
				return err
			}
			fmt.Print(delta.Text)
		}
		fmt.Println()
	}
	return lines.Err()
}
