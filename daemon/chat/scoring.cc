#include "daemon/chat/scoring.h"

#include <future>

#include "daemon/chat/prompts.h"
#include "daemon/engine/jobs.h"

namespace anelmd {
namespace {

absl::StatusOr<ScoredTokens> Compute(const Route& route, const std::vector<TokenId>& tokens,
                                     int first, const Cancellation& cancellation) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<ScoredTokens>>>();
  auto future = promise->get_future();
  Engine& engine = route.engine();
  const auto job = MakeScoreJob(route.context(), route.sponsor(), tokens, first,
                                [promise](auto scores) { promise->set_value(std::move(scores)); });
  const OnCancel on_cancel(cancellation, [&] { engine.Cancel(*job); });
  engine.Submit(job);
  return future.get();
}

}  // namespace

absl::StatusOr<Scores> ScoreOn(Route& route, const Input& context, const Input& continuation,
                               const Cancellation& cancellation) {
  const Model& model = route.model();
  if (std::holds_alternative<ChatInput>(continuation) ||
      std::holds_alternative<InfillInput>(continuation)) {
    return Error(
        Reason::kInvalidRequest,
        "messages or a gap cannot be scored; give them as the context, and the reply as text");
  }
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, EncodeInput(model, context, /*start=*/true));
  ASSIGN_OR_RETURN(const auto scored, EncodeInput(model, continuation, tokens.empty()));
  const int first = std::max(1, static_cast<int>(tokens.size()));
  tokens.insert(tokens.end(), scored.begin(), scored.end());
  if (first >= std::ssize(tokens)) {
    return Error(Reason::kEmptyPrompt,
                 "there is nothing to score; give some text, and a context too if it is one token");
  }
  RETURN_IF_ERROR(CheckTokens(model, tokens));
  RETURN_IF_ERROR(CheckFits(model, model.spec.context_length, tokens.size(), 0));
  RETURN_IF_ERROR(route.Begin(nullptr));
  RETURN_IF_ERROR(route.Fit(tokens.size(), 0, nullptr));
  for (;;) {
    auto scores = Compute(route, tokens, first, cancellation);
    if (scores.ok()) {
      const PromptStart start{model.name(), static_cast<int>(tokens.size()), scores->cached_tokens};
      return Scores{std::move(scores->scores), route.backend().name, route.reason(), start};
    }
    RETURN_IF_ERROR(route.Recover(scores.status(), nullptr));
  }
}

}  // namespace anelmd
