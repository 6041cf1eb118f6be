package anelm

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "anelm/anelmv1"
)

// ModelInfo describes a model on this machine.
type ModelInfo struct {
	Name                string
	Revision            string // the Hub commit; empty for a folder
	Path                string
	Architecture        string
	Parameters          int64
	DiskBytes           int64
	ContextTokens       int  // the most in a prompt and its reply together
	Chat                bool // whether it has a chat template
	Tools               bool // whether it can call tools
	Reasoning           bool // whether it can think before it answers
	Infill              bool // whether it can fill a gap
	EmbeddingDimensions int  // 0 unless it is an embedding model
	GreedyOnly          bool // whether it gives only its likeliest token
	Warnings            []string
	Residency           *Residency // set while it is in memory
}

// Residency is a loaded model's place.
type Residency struct {
	Backend     string
	Weights     string // how they are held, such as "int8"
	MemoryBytes int64
	Pinned      bool
}

// ListModels gives the models on this machine, by name.
func (c *Client) ListModels(ctx context.Context) ([]ModelInfo, error) {
	response, err := unary[v1.ListModelsResponse](ctx, c.transport, &v1.ListModelsRequest{})
	return convertAll(response.GetModels(), fromModel), err
}

// GetModel never downloads.
func (c *Client) GetModel(ctx context.Context, model string) (*ModelInfo, error) {
	model, err := resolveModel(ctx, c.transport, model)
	if err != nil {
		return nil, err
	}
	response, err := unary[v1.GetModelResponse](ctx, c.transport, &v1.GetModelRequest{Model: model})
	if err != nil {
		return nil, err
	}
	return new(fromModel(response.Model)), nil
}

// PullOptions are the settings of [Client.PullModel].
type PullOptions struct {
	OnProgress func(Progress) // runs on the calling goroutine
}

// PullModel downloads a model, or brings it up to date. A pull that was cut short resumes.
func (c *Client) PullModel(ctx context.Context, model string, options *PullOptions) (*ModelInfo, error) {
	wait := modelWait{onProgress: orZero(options).OnProgress}
	request := &v1.PullModelRequest{Model: resolvePlainPath(model)}
	err := stream(ctx, c.transport, request, new(false), func(event *v1.PullModelResponse) (bool, error) {
		return wait.read(event.GetProgress(), event.GetModel()), nil
	})
	return wait.model, err
}

// LoadOptions are the settings of [Client.LoadModel].
type LoadOptions struct {
	OnProgress func(Progress) // runs on the calling goroutine
	KeepAlive  *time.Duration // for admins: how long the model stays after its last use
	Pin        *bool          // for admins: whether it stays until it is unloaded by name
}

// LoadModel brings a model into memory ahead of need. The load goes on if the call is cut short.
func (c *Client) LoadModel(ctx context.Context, model string, options *LoadOptions) (*ModelInfo, error) {
	o := orZero(options)
	model, err := resolveModel(ctx, c.transport, model)
	if err != nil {
		return nil, err
	}
	request := &v1.LoadModelRequest{Model: model, Pin: o.Pin}
	if o.KeepAlive != nil {
		request.KeepAlive = durationpb.New(*o.KeepAlive)
	}
	wait := modelWait{onProgress: o.OnProgress}
	err = stream(ctx, c.transport, request, new(false), func(event *v1.LoadModelResponse) (bool, error) {
		return wait.read(event.GetProgress(), event.GetModel()), nil
	})
	return wait.model, err
}

// UnloadModel is for admins, and gives the models that left memory. Replies in progress
// finish first.
func (c *Client) UnloadModel(ctx context.Context, model string) ([]string, error) {
	model, err := resolveModel(ctx, c.transport, model)
	if err != nil {
		return nil, err
	}
	response, err := unary[v1.UnloadModelResponse](ctx, c.transport, &v1.UnloadModelRequest{Model: model})
	return response.GetModels(), err
}

// DeleteModelOptions are the settings of [Client.DeleteModel].
type DeleteModelOptions struct {
	Force bool // also removes what other Hugging Face tools downloaded
}

// DeleteModel is for admins, and removes a Hub model from the disk.
func (c *Client) DeleteModel(ctx context.Context, model string, options *DeleteModelOptions) (freedBytes int64, err error) {
	request := &v1.DeleteModelRequest{Model: resolvePlainPath(model), Force: orZero(options).Force}
	response, err := unary[v1.DeleteModelResponse](ctx, c.transport, request)
	return response.GetFreedBytes(), err
}

// modelWait follows a stream of progress that ends with a model.
type modelWait struct {
	onProgress func(Progress)
	model      *ModelInfo
}

func (w *modelWait) read(progress *v1.Progress, model *v1.Model) (last bool) {
	report(w.onProgress, progress)
	if model != nil {
		w.model = new(fromModel(model))
	}
	return model != nil
}

func fromModel(m *v1.Model) ModelInfo {
	model := ModelInfo{
		Name:                m.GetName(),
		Revision:            m.GetRevision(),
		Path:                m.GetPath(),
		Architecture:        m.GetArchitecture(),
		Parameters:          m.GetParameters(),
		DiskBytes:           m.GetDiskBytes(),
		ContextTokens:       int(m.GetContextTokens()),
		Chat:                m.GetChat(),
		Tools:               m.GetTools(),
		Reasoning:           m.GetReasoning(),
		Infill:              m.GetInfill(),
		EmbeddingDimensions: int(m.GetEmbeddingDimensions()),
		GreedyOnly:          m.GetGreedyOnly(),
		Warnings:            m.GetWarnings(),
	}
	if r := m.GetResidency(); r != nil {
		model.Residency = &Residency{r.Backend, r.Weights, r.MemoryBytes, r.Pinned}
	}
	return model
}
