// Package anelm is the Go SDK of anelm, the language-model service of a machine.
//
//	client := anelm.NewClient(nil)
//	reply := client.Generate(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct", anelm.Text("Say hello."), nil)
//	for delta, err := range reply.Deltas() {
//		if err != nil {
//			return err
//		}
//		fmt.Print(delta.Text)
//	}
//
// A model is an alias, a Hub repo id or a path, and "" is the alias "default". The daemon fetches
// and loads it on first use, so no call has a timeout but its context's. Options may always be nil.
// Every error is an [*Error]. A call "for admins" is for root and the daemon's own user.
package anelm

//go:generate buf generate
