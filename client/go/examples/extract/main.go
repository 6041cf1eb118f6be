// Extract reads a sentence into a typed value.
//
// Usage: extract [-model MODEL]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"anelm"
)

func main() {
	model := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "the model to ask")
	flag.Parse()
	ctx, client := context.Background(), anelm.NewClient(nil)

	var person struct {
		Name string `json:"name"`
		Age  uint8  `json:"age"`
	}
	prompt := anelm.Text("Ada is 36 years old. Give her name and age as JSON.")
	err := client.Extract(ctx, *model, prompt, &person, &anelm.GenerateOptions{Temperature: new(0.0)})

	switch {
	case errors.Is(err, anelm.ErrNoDaemon):
		log.Fatal("anelm is not running")
	case err != nil:
		log.Fatal(err)
	}
	fmt.Printf("%s will be %d next year.\n", person.Name, person.Age+1)
}
