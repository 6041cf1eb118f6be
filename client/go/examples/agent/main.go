// Agent lets a model call a function. The model must be one that can call tools.
//
// Usage: agent [-model MODEL]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"anelm"
)

func main() {
	model := flag.String("model", "Qwen/Qwen3-0.6B", "the model to ask")
	flag.Parse()
	ctx, client := context.Background(), anelm.NewClient(nil)

	type place struct {
		City string `json:"city" jsonschema:"Its name in English"`
	}
	weather := anelm.NewTool("weather", "Gives a city's weather now",
		func(ctx context.Context, p place) (string, error) {
			return "It is raining in " + p.City, nil
		})

	question := anelm.Text("Do I need an umbrella in Oslo?")
	reply := client.RunTools(ctx, *model, question, []anelm.Tool{weather}, nil)
	for delta, err := range reply.Deltas() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(delta.Text)
	}
	fmt.Println()
}
