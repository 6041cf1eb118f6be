// Questions asks many questions about one document, which the model reads only once.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"anelm"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: questions MODEL FILE QUESTION...")
	}
	document, err := os.ReadFile(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	session, err := anelm.NewClient(nil).CreateSession(ctx, os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Delete(ctx)
	system := anelm.SystemMessage("Answer briefly, from this document:\n\n" + string(document))
	if _, err := session.Append(ctx, anelm.Messages{system}, &anelm.AppendOptions{Wait: true}); err != nil {
		log.Fatal(err)
	}

	// The forks share the document's KV cache, and the daemon computes their replies together.
	var all sync.WaitGroup
	for _, question := range os.Args[3:] {
		all.Go(func() {
			if err := answer(ctx, session, question); err != nil {
				log.Fatal(err)
			}
		})
	}
	all.Wait()
}

func answer(ctx context.Context, session *anelm.Session, question string) error {
	fork, err := session.Fork(ctx, nil)
	if err != nil {
		return err
	}
	defer fork.Delete(ctx)
	result, err := fork.Send(ctx, anelm.Text(question), &anelm.GenerateOptions{MaxTokens: 100}).Wait()
	if err != nil {
		return err
	}
	fmt.Printf("%s %s (%d tokens reused)\n", question, result.Text, result.Usage.CachedTokens)
	return nil
}
