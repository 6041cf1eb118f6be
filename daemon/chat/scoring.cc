#include "daemon/chat/scoring.h"

#include <future>

#include "daemon/chat/prompts.h"
#include "daemon/engine/jobs.h"

namespace anelmd {

absl::StatusOr<Scores> Score(Loader& loader, const std::shared_ptr<const Model>& model,
                             const Input& context, const Input& continuation,
                             const Cancellation& cancellation) {
  if (std::holds_alternative<ChatInput>(continuation)) {
    return Error(Reason::kInvalidRequest,
                 "messages cannot be scored; give them as the context, and the reply as text");
  }
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, EncodeInput(*model, context, /*start=*/true));
  ASSIGN_OR_RETURN(const auto scored, EncodeInput(*model, continuation, tokens.empty()));
  const int first = std::max(1, static_cast<int>(tokens.size()));
  tokens.insert(tokens.end(), scored.begin(), scored.end());
  if (first >= std::ssize(tokens)) {
    return Error(Reason::kEmptyPrompt,
                 "there is nothing to score; give some text, and a context too if it is one token");
  }
  RETURN_IF_ERROR(CheckTokens(*model, tokens));
  RETURN_IF_ERROR(CheckFits(*model, model->spec.context_length, tokens.size(), 0));
  ASSIGN_OR_RETURN(const Placement placement, loader.Load(model, nullptr, cancellation));
  const BackendInfo& backend = placement.backend->info();
  RETURN_IF_ERROR(CheckFits(*model, backend.context, tokens.size(), 0));

  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::vector<TokenScore>>>>();
  auto future = promise->get_future();
  Engine& engine = *placement.engine;
  const auto job = MakeScoreJob(engine.NewContext(placement.backend), tokens, first,
                                [promise](auto scores) { promise->set_value(std::move(scores)); });
  const OnCancel on_cancel(cancellation, [&] { engine.Cancel(*job); });
  engine.Submit(job);
  ASSIGN_OR_RETURN(std::vector<TokenScore> scores, future.get());
  return Scores{std::move(scores), backend.name};
}

}  // namespace anelmd
