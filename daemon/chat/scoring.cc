#include "daemon/chat/scoring.h"

#include <future>

#include "daemon/chat/prompts.h"
#include "daemon/chat/route.h"
#include "daemon/engine/jobs.h"

namespace anelmd {
namespace {

absl::StatusOr<std::vector<TokenScore>> Compute(const Route& route,
                                                const std::vector<TokenId>& tokens, int first,
                                                const Cancellation& cancellation) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::vector<TokenScore>>>>();
  auto future = promise->get_future();
  Engine& engine = route.engine();
  const auto job = MakeScoreJob(route.cache().context, tokens, first,
                                [promise](auto scores) { promise->set_value(std::move(scores)); });
  const OnCancel on_cancel(cancellation, [&] { engine.Cancel(*job); });
  engine.Submit(job);
  return future.get();
}

}  // namespace

absl::StatusOr<Scores> Score(Loader& loader, const Caller& caller,
                             const std::shared_ptr<const Model>& model, const ScoreRequest& request,
                             const Cancellation& cancellation) {
  const Input& context = request.context;
  const Input& continuation = request.continuation;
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
  Route route(loader, model, {.no_fallback = request.no_fallback, .caller = caller}, cancellation);
  RETURN_IF_ERROR(route.Begin(tokens.size(), 0, nullptr));
  for (;;) {
    auto scores = Compute(route, tokens, first, cancellation);
    if (scores.ok())
      return Scores{*std::move(scores),
                    route.backend().name,
                    route.reason(),
                    {model->name(), static_cast<int>(tokens.size())}};
    RETURN_IF_ERROR(route.Recover(scores.status(), nullptr));
  }
}

}  // namespace anelmd
