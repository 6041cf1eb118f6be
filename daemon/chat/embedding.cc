#include "daemon/chat/embedding.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "daemon/chat/embedding_input.h"
#include "daemon/engine/embed_job.h"

namespace anelmd {
namespace {

// The engine is given this many steps' worth of inputs. Fewer would leave steps short, and more
// would only take KV memory.
constexpr int kStepsAhead = 3;

struct Submitted {
  std::shared_ptr<Job> job;
  std::future<absl::StatusOr<PooledText>> result;
  int tokens = 0;
};

absl::Status AboutInput(const absl::Status& status, size_t index, size_t count) {
  if (status.ok() || count == 1) return status;
  return WithContext(status, fmt::format("inputs[{}]", index));
}

absl::Status CheckDimensions(const EmbedRequest& request, const Model& model,
                             const EmbeddingSpec& spec) {
  if (request.dimensions >= 0 && request.dimensions <= spec.dimensions) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "dimensions is {}, but {} has {}; ask for 1 to {}",
               request.dimensions, model.name(), spec.dimensions, spec.dimensions);
}

// A call's inputs share what they begin with, such as a prompt, among themselves only.
std::string NewCacheScope() {
  static std::atomic<uint64_t> calls = 0;
  return std::to_string(++calls);
}

Submitted Submit(const Route& route, const EmbeddingSpec& spec, const EmbeddingInput& input,
                 int dimensions) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<PooledText>>>();
  const int tokens = static_cast<int>(input.tokens.size());
  Submitted submitted{.result = promise->get_future(), .tokens = tokens};
  submitted.job =
      MakeEmbedJob(route.engine().NewContext(route.placement().backend, route.context()->scope()),
                   route.sponsor(), input.tokens, Pooler(spec, tokens, input.skipped), dimensions,
                   [promise](auto pooled) { promise->set_value(std::move(pooled)); });
  route.engine().Submit(submitted.job);
  return submitted;
}

absl::StatusOr<std::vector<Embedding>> Compute(const Route& route, const EmbeddingSpec& spec,
                                               const std::vector<EmbeddingInput>& inputs,
                                               int dimensions, const EmbedSink& sink,
                                               const Cancellation& cancellation) {
  Engine& engine = route.engine();
  const int most_tokens =
      std::min(kStepsAhead * route.backend().rows_per_step, route.context_tokens());
  const size_t most_jobs = 2 * static_cast<size_t>(route.backend().sequences_per_step);
  std::deque<Submitted> running;
  const absl::Cleanup stop = [&] {
    for (const Submitted& one : running) engine.Cancel(*one.job);
    for (const Submitted& one : running) one.result.wait();
  };

  std::vector<Embedding> embeddings;
  embeddings.reserve(inputs.size());
  int running_tokens = 0;
  auto next = inputs.begin();
  for (const EmbeddingInput& input : inputs) {
    RETURN_IF_ERROR(cancellation.Check());
    for (; next != inputs.end() && running.size() < most_jobs; ++next) {
      if (!running.empty() && running_tokens + std::ssize(next->tokens) > most_tokens) break;
      running.push_back(Submit(route, spec, *next, dimensions));
      running_tokens += running.back().tokens;
    }
    Submitted oldest = std::move(running.front());
    running.pop_front();
    running_tokens -= oldest.tokens;
    const OnCancel on_cancel(cancellation, [&] { engine.Cancel(*oldest.job); });
    ASSIGN_OR_RETURN(PooledText pooled, oldest.result.get());
    sink.embedded(oldest.tokens, pooled.cached_tokens);
    embeddings.push_back({std::move(pooled.values), oldest.tokens, input.truncated});
  }
  return embeddings;
}

}  // namespace

absl::StatusOr<EmbedResult> Embedder::Embed(const Caller& caller, const EmbedRequest& request,
                                            const EmbedSink& sink,
                                            const Cancellation& cancellation) {
  const size_t count = request.inputs.size();
  if (count == 0) return Error(Reason::kInvalidRequest, "there are no inputs; give at least one");
  ASSIGN_OR_RETURN(const auto model,
                   parts_.catalog.Open(caller, request.model, sink.progress, cancellation));
  if (!model->embedding) {
    return Error(Reason::kCapabilityMissing,
                 "{} is not an embedding model, since its files name no pooling; use one that is, "
                 "such as Qwen/Qwen3-Embedding-0.6B",
                 model->name());
  }
  const EmbeddingSpec& spec = *model->embedding;
  RETURN_IF_ERROR(CheckDimensions(request, *model, spec));
  const int dimensions = request.dimensions > 0 ? request.dimensions : spec.dimensions;

  // Before the load, so that a bad input costs no download.
  ASSIGN_OR_RETURN(const EmbeddingReader reader,
                   EmbeddingReader::Create(*model, spec, request.prompt_name, request.truncate));
  std::vector<EmbeddingInput> inputs;
  inputs.reserve(count);
  for (const Input& input : request.inputs) {
    RETURN_IF_ERROR(cancellation.Check());
    absl::StatusOr<EmbeddingInput> read = reader.Read(input);
    RETURN_IF_ERROR(AboutInput(read.status(), inputs.size(), count));
    inputs.push_back(*std::move(read));
  }

  Route::Options options = parts_.ForCall(caller, request.priority, NewCacheScope());
  options.embeds = true;
  Route route(parts_.loader, model, std::move(options), cancellation);
  RETURN_IF_ERROR(route.Begin(sink.progress));
  int tokens = 0;
  for (size_t i = 0; i < count; ++i) {
    RETURN_IF_ERROR(AboutInput(reader.Fit(inputs[i], route.context_tokens()), i, count));
    tokens += static_cast<int>(inputs[i].tokens.size());
  }

  EmbedResult result{.model = model->name(), .backend = route.backend().name};
  ASSIGN_OR_RETURN(result.fingerprint,
                   fingerprints_.Of(caller, route, spec, reader, dimensions, cancellation));
  sink.start({model->name(), tokens, 0});
  ASSIGN_OR_RETURN(result.embeddings, Compute(route, spec, inputs, dimensions, sink, cancellation));
  return result;
}

}  // namespace anelmd
