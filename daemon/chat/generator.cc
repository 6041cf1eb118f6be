#include "daemon/chat/generator.h"

#include <limits>
#include <optional>

#include "daemon/chat/draft.h"
#include "daemon/chat/greedy_only.h"
#include "daemon/chat/prompts.h"
#include "daemon/chat/reply_plan.h"
#include "daemon/chat/sampling.h"
#include "daemon/chat/transcript_edits.h"
#include "daemon/chat/turn_record.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kDefaultMaxTokens = 4096;

}  // namespace

struct Generator::Work {
  GenerateRequest request;
  const ReplySink& sink;
  const Caller& caller;
  const Clock::time_point start = Clock::now();

  std::shared_ptr<const Model> model;
  Prompt prompt;
  std::optional<TemplateOptions> chat;
  SamplingSettings sampling;
  std::unique_ptr<ReplyPlan> plan;
  std::optional<Route> route;
  std::unique_ptr<Route> draft;
  ReplyDelta reply;
  Receipt receipt;  // of a turn

  [[nodiscard]] int max_tokens() const { return request.max_tokens.value_or(kDefaultMaxTokens); }

  // Refuses what it can before any weights are fetched.
  absl::Status Check() {
    if (prompt.tokens.empty()) {
      return Error(Reason::kEmptyPrompt,
                   "the prompt is empty; give the model something to continue");
    }
    RETURN_IF_ERROR(CheckTokens(*model, prompt.tokens));
    RETURN_IF_ERROR(CheckFits(*model, model->spec.context_length, prompt.tokens.size(), 1));
    ASSIGN_OR_RETURN(sampling, ResolveSampling(request.sampling, *model));
    ASSIGN_OR_RETURN(plan,
                     PlanReply(*model, request, chat ? &*chat : nullptr, prompt, sampling.seed));
    RETURN_IF_ERROR(CheckSuitsGreedyOnly(*model, request, sampling, plan->guide.has_value()));
    if (request.ignore_end_tokens) {
      for (const TokenId token : plan->form.end_tokens) {
        sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
      }
    }
    return absl::OkStatus();
  }

  absl::Status Load(const ChatParts& parts, Route::Options options,
                    const Cancellation& cancellation) {
    std::shared_ptr<const Model> draft_model;
    if (!request.no_speculation) {
      ASSIGN_OR_RETURN(draft_model, OpenDraft(parts.catalog, caller, *model, request.draft_model,
                                              sink.progress, cancellation));
    }
    options.no_fallback = request.no_fallback;
    RETURN_IF_ERROR(
        route.emplace(parts.loader, model, std::move(options), cancellation).Begin(sink.progress));
    if (draft_model != nullptr) {
      draft = LoadDraft(parts.loader, draft_model, caller, *route, sink.progress, cancellation);
    }
    return absl::OkStatus();
  }

  // Makes the prompt of a turn, within `context` if the session drops messages.
  absl::Status Render(const SessionInfo& session, Transcript& transcript, int context) {
    ASSIGN_OR_RETURN(const auto dropped,
                     HandleOverflow(session, *model, transcript, receipt.message_ids.size(),
                                    context, max_tokens()));
    receipt.dropped_message_ids.insert(receipt.dropped_message_ids.end(), dropped.begin(),
                                       dropped.end());
    if (chat) return RenderChat(transcript.messages);
    prompt.tokens = transcript.tokens;
    return absl::OkStatus();
  }

  absl::Status RenderChat(std::span<const Message> messages) {
    const TemplateOptions options = UsableBy(*model, *chat);
    ASSIGN_OR_RETURN(prompt, EncodeChat(*model, messages, options, OpeningOf(request)));
    return absl::OkStatus();
  }

  // Once the route holds the prompt.
  absl::StatusOr<GenerateResult> Run(const Cancellation& cancellation,
                                     const Cancellation& interruption) {
    GenerateResult result{.prompt_tokens = static_cast<int>(prompt.tokens.size()),
                          .load_time = Clock::now() - start,
                          .model = model->name(),
                          .seed = sampling.seed};
    ReplyRequest job{prompt.tokens, max_tokens(), model->tokenizer->size(), sampling};
    job.prompt_lookup = !request.no_speculation;
    // A long prompt may have moved the reply since.
    if (draft != nullptr && &draft->engine() == &route->engine()) job.draft = draft->context();
    job.logprobs = request.logprobs;
    ReplyParser parser(*model->tokenizer, prompt.tokens, plan->form);
    ASSIGN_OR_RETURN(Reply streamed,
                     StreamReply(*route, job, parser, plan->guide ? &*plan->guide : nullptr, sink,
                                 cancellation, interruption));
    reply = std::move(streamed.whole);
    result.finish_reason = streamed.finish_reason;
    result.stop = streamed.stop;
    result.context_full = streamed.context_full;
    result.backend = route->backend().name;
    result.fallback_reason = route->reason();
    result.cached_tokens = streamed.cached_tokens;
    result.guessed_tokens = streamed.guessed_tokens;
    result.accepted_guesses = streamed.accepted_guesses;
    result.generated_tokens = static_cast<int>(reply.tokens.size());
    result.prompt_time = streamed.prompt_time;
    result.generation_time = streamed.generation_time;
    result.reasoning_tokens = parser.reasoning_tokens();
    result.warnings = route->backend().warnings;
    result.warnings.insert(result.warnings.end(), plan->warnings.begin(), plan->warnings.end());
    return result;
  }

  // Adds the reply to a transcript that has the turn's input.
  void Record(GenerateResult& result, Transcript& transcript) {
    transcript.token_count = result.prompt_tokens + result.generated_tokens;
    if (chat) {
      result.message_id = AddMessage(transcript, AsMessage(request.reply_start, reply));
      receipt.message_ids.push_back(result.message_id);
    } else {
      transcript.tokens.insert(transcript.tokens.end(), reply.tokens.begin(), reply.tokens.end());
      receipt.length_after = static_cast<int>(transcript.tokens.size());
    }
    result.dropped_message_ids = receipt.dropped_message_ids;
    if (receipt.request_id.empty()) return;
    transcript.receipts.push_back(std::make_shared<Receipt>(ReceiptFor(receipt, result, reply)));
  }
};

absl::StatusOr<GenerateResult> Generator::Generate(const Caller& caller, GenerateRequest request,
                                                   const ReplySink& sink,
                                                   const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckReplyOptions(request));
  RETURN_IF_ERROR(CheckCacheScope(request.cache_scope));
  Work work{std::move(request), sink, caller};
  return work.request.session.empty() ? OneShot(work, cancellation) : InSession(work, cancellation);
}

absl::StatusOr<Scores> Generator::Score(const Caller& caller, const ScoreRequest& request,
                                        const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckCacheScope(request.cache_scope));
  ASSIGN_OR_RETURN(const auto model,
                   parts_.catalog.Open(caller, request.model, nullptr, cancellation));
  if (IsGreedyOnly(*model)) return NeedsLogits(*model, "scoring");
  Route::Options options = parts_.ForCall(caller, request.priority, request.cache_scope);
  options.no_fallback = request.no_fallback;
  Route route(parts_.loader, model, std::move(options), cancellation);
  return ScoreOn(route, request.context, request.continuation, cancellation);
}

absl::StatusOr<GenerateResult> Generator::OneShot(Work& work, const Cancellation& cancellation) {
  const GenerateRequest& request = work.request;
  ASSIGN_OR_RETURN(work.model, parts_.catalog.Open(work.caller, request.model, work.sink.progress,
                                                   cancellation));
  if (const auto* chat = std::get_if<ChatInput>(&request.input)) {
    work.chat = AtPresent(chat->options.value_or(TemplateOptions{}));
    RETURN_IF_ERROR(work.RenderChat(chat->messages));
  } else {
    ASSIGN_OR_RETURN(work.prompt.tokens, EncodeInput(*work.model, request.input, /*start=*/true));
  }
  RETURN_IF_ERROR(work.Check());
  RETURN_IF_ERROR(work.Load(
      parts_, parts_.ForCall(work.caller, request.priority, request.cache_scope), cancellation));
  RETURN_IF_ERROR(work.route->Fit(work.prompt.tokens.size(), 1, work.sink.progress));
  return work.Run(cancellation, Cancellation());
}

absl::StatusOr<GenerateResult> Generator::InSession(Work& work, const Cancellation& cancellation) {
  const GenerateRequest& request = work.request;
  work.receipt = {request.request_id, DigestOf("turn", request.input)};
  auto turn = parts_.sessions.BeginTurn(work.caller, request.session, cancellation);
  if (!request.request_id.empty()) {
    // A repeat changes nothing, so another turn is not in its way.
    ASSIGN_OR_RETURN(const SessionInfo session, parts_.sessions.Get(work.caller, request.session));
    ASSIGN_OR_RETURN(const Receipt* earlier, FindReceipt(*session.transcript, request.request_id,
                                                         work.receipt.input_digest));
    if (earlier != nullptr) {
      const ReplyDelta whole = ReplayedReply(*session.transcript, *earlier);
      if (!whole.empty()) work.sink.delta(whole);
      GenerateResult result = ReplayedResult(*earlier);
      result.model = session.model;
      return result;
    }
  }
  RETURN_IF_ERROR(turn.status());
  auto result = TakeTurn(work, **turn);
  if (!result.ok() && (*turn)->session().ended->cancelled()) {
    return Error(Reason::kCancelled, "the session was deleted during this turn; create another");
  }
  return result;
}

absl::StatusOr<GenerateResult> Generator::TakeTurn(Work& work, SessionTable::Turn& turn) {
  const SessionInfo& session = turn.session();
  Transcript transcript = *session.transcript;
  // Either signal ends a wait for the model.
  Cancellation stop_waiting;
  const OnCancel on_cancel(turn.cancellation(), [&] { stop_waiting.Cancel(); });
  const OnCancel on_interrupt(turn.interruption(), [&] { stop_waiting.Cancel(); });
  const absl::Status prepared = PrepareTurn(work, turn, transcript, stop_waiting);
  if (ReasonOf(prepared) == Reason::kCancelled && !turn.cancellation().cancelled()) {
    return GenerateResult{.finish_reason = FinishReason::kInterrupted, .model = session.model};
  }
  RETURN_IF_ERROR(prepared);
  ASSIGN_OR_RETURN(GenerateResult result, work.Run(turn.cancellation(), turn.interruption()));
  if (result.finish_reason == FinishReason::kInterrupted && work.reply.tokens.empty())
    return result;

  work.Record(result, transcript);
  RETURN_IF_ERROR(turn.Commit(std::move(transcript)));
  if (auto ahead = TokensAhead(*work.model, session.kind, *session.transcript,
                               work.request.reasoning.enabled);
      ahead.ok()) {
    // The engine has not computed a token session's last token, and the next turn must anyway.
    if (!work.chat && work.route->context()->length() < std::ssize(*ahead)) ahead->pop_back();
    parts_.lookahead.Start(session, *work.route, Priority::kBackground, *std::move(ahead));
  }
  return result;
}

absl::Status Generator::PrepareTurn(Work& work, SessionTable::Turn& turn, Transcript& transcript,
                                    const Cancellation& stop) {
  const SessionInfo& session = turn.session();
  const ProgressCallback& progress = work.sink.progress;
  RETURN_IF_ERROR(parts_.sessions.CheckRoomForText(work.caller));
  ASSIGN_OR_RETURN(work.model,
                   parts_.catalog.OpenPinned(work.caller, session.model_pin, progress, stop));
  RETURN_IF_ERROR(CheckSuitsSession(work, session, stop));
  if (session.kind == SessionKind::kChat) work.chat = transcript.options;
  ASSIGN_OR_RETURN(work.receipt.message_ids,
                   AddInput(transcript, session.kind, *work.model, std::move(work.request.input)));
  if (work.chat && work.receipt.message_ids.empty() && !AwaitsReply(transcript)) {
    return Error(Reason::kEmptyPrompt, "the session has nothing to answer; send a message");
  }
  const int own_context = work.model->spec.context_length;
  RETURN_IF_ERROR(work.Render(session, transcript, own_context));
  RETURN_IF_ERROR(work.Check());

  RETURN_IF_ERROR(
      work.Load(parts_, parts_.ForTurn(work.caller, work.request.priority, turn), stop));
  Route& route = *work.route;
  if (session.overflow == Overflow::kDropOldest && route.most_context_tokens() < own_context) {
    RETURN_IF_ERROR(work.Render(session, transcript, route.most_context_tokens()));
  }
  RETURN_IF_ERROR(route.Fit(work.prompt.tokens.size(), 1, progress));
  parts_.snapshots.Restore(session, route, work.prompt.tokens, stop);
  return absl::OkStatus();
}

absl::Status Generator::CheckSuitsSession(const Work& work, const SessionInfo& session,
                                          const Cancellation& cancellation) {
  const GenerateRequest& request = work.request;
  if (!request.cache_scope.empty()) {
    return Error(Reason::kInvalidRequest,
                 "a session keeps the cache scope that it was created with; leave it out");
  }
  const std::string& named = request.model;
  if (named.empty() || named == session.model || named == session.model_as_named) {
    return absl::OkStatus();
  }
  const auto other = parts_.catalog.Open(work.caller, named, work.sink.progress, cancellation);
  if (other.ok() && (*other)->location.folder == work.model->location.folder)
    return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "session '{}' uses the model {}, not {}; name that one, or create another session",
               request.session, session.model, named);
}

}  // namespace anelmd
