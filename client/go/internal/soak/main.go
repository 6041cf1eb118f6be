// Soak is this SDK's client for tests/soak, where clients.py describes what it reads and prints.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"anelm"
)

var (
	ctx    = context.Background()
	client = anelm.NewClient(nil)
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		outcome, values, err := obey(strings.Fields(lines.Text()))
		if failure, ok := errors.AsType[*anelm.Error](err); ok {
			outcome = string(failure.Reason)
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(append([]any{outcome}, values...)...)
	}
}

func obey(words []string) (outcome string, values []any, err error) {
	session, err := client.OpenSession(ctx, words[1])
	if err != nil {
		return "", nil, err
	}
	if words[0] == "turn" {
		return takeTurn(session, words[2:])
	}
	fork, err := session.Fork(ctx, &anelm.ForkOptions{Persistent: true})
	if err != nil {
		return "", nil, err
	}
	return "ok", []any{fork.ID()}, nil
}

func takeTurn(session *anelm.Session, words []string) (outcome string, values []any, err error) {
	var numbers []int32
	for _, word := range words {
		number, err := strconv.ParseInt(word, 10, 32)
		if err != nil {
			return "", nil, err
		}
		numbers = append(numbers, int32(number))
	}
	options := &anelm.GenerateOptions{
		Temperature:     new(float64(numbers[0])),
		Seed:            new(uint64(numbers[1])),
		MaxTokens:       int(numbers[2]),
		IgnoreEndTokens: true,
	}
	patience, pause := int(numbers[3]), time.Duration(numbers[4])*time.Millisecond
	for delta, err := range session.Send(ctx, anelm.Tokens(numbers[5:]), options).Deltas() {
		if err != nil {
			return "", values, err
		}
		for _, id := range delta.TokenIDs {
			values = append(values, id)
		}
		if len(values) >= patience {
			return "left", values, nil
		}
		time.Sleep(pause)
	}
	return "ok", values, nil
}
