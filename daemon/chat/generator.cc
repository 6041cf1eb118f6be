#include "daemon/chat/generator.h"

#include <limits>
#include <optional>

#include "daemon/chat/draft.h"
#include "daemon/chat/prompts.h"
#include "daemon/chat/sampling.h"
#include "daemon/chat/transcript_edits.h"

namespace anelmd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kDefaultMaxTokens = 4096;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;

absl::Status CheckBounds(const GenerateRequest& request) {
  if (request.max_tokens.value_or(1) < 1) {
    return Error(Reason::kInvalidRequest, "max_tokens is {}; give at least 1, or leave it out",
                 *request.max_tokens);
  }
  if (request.stop.size() > kMaxStops) {
    return Error(Reason::kInvalidRequest, "there are {} stop strings; give at most {}",
                 request.stop.size(), kMaxStops);
  }
  for (const std::string& stop : request.stop) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      return Error(Reason::kInvalidRequest, "a stop string has {} bytes; give 1 to {}", stop.size(),
                   kMaxStopBytes);
    }
  }
  return CheckCacheScope(request.cache_scope);
}

Message AsMessage(const ReplyDelta& reply) {
  Message message{.role = Role::kAssistant, .generated = true};
  if (!reply.reasoning.empty()) message.parts.emplace_back(ReasoningPart{reply.reasoning});
  message.parts.emplace_back(TextPart{reply.text});
  return message;
}

Receipt ReceiptFor(Receipt receipt, const GenerateResult& result, ReplyDelta reply) {
  receipt.text = std::move(reply.text);
  receipt.reasoning = std::move(reply.reasoning);
  receipt.tokens = std::move(reply.tokens);
  receipt.finish_reason = result.finish_reason;
  receipt.stop = result.stop;
  receipt.context_full = result.context_full;
  receipt.prompt_tokens = result.prompt_tokens;
  receipt.cached_tokens = result.cached_tokens;
  receipt.seed = result.seed;
  receipt.backend = result.backend;
  return receipt;
}

GenerateResult Replay(const SessionInfo& session, const Receipt& receipt, const ReplySink& sink) {
  const ReplyDelta whole{receipt.text, receipt.reasoning, receipt.tokens};
  if (!whole.empty()) sink.delta(whole);
  return {.finish_reason = receipt.finish_reason,
          .stop = receipt.stop,
          .prompt_tokens = receipt.prompt_tokens,
          .cached_tokens = receipt.cached_tokens,
          .generated_tokens = static_cast<int>(receipt.tokens.size()),
          .model = session.model,
          .backend = receipt.backend,
          .seed = receipt.seed,
          .message_id = receipt.message_ids.empty() ? "" : receipt.message_ids.back(),
          .context_full = receipt.context_full,
          .dropped_message_ids = receipt.dropped_message_ids,
          .replayed = true};
}

}  // namespace

struct Generator::Work {
  GenerateRequest request;
  const ReplySink& sink;
  const Caller& caller;
  const Clock::time_point start = Clock::now();

  std::shared_ptr<const Model> model;
  std::vector<TokenId> prompt;
  bool chat = false;
  SamplingSettings sampling;
  std::optional<Route> route;
  std::unique_ptr<Route> draft;
  ReplyDelta reply;
  Receipt receipt;  // of a turn

  [[nodiscard]] int max_tokens() const { return request.max_tokens.value_or(kDefaultMaxTokens); }

  // Refuses what it can before any weights are fetched.
  absl::Status Check() {
    if (prompt.empty()) {
      return Error(Reason::kEmptyPrompt,
                   "the prompt is empty; give the model something to continue");
    }
    RETURN_IF_ERROR(CheckTokens(*model, prompt));
    RETURN_IF_ERROR(CheckFits(*model, model->spec.context_length, prompt.size(), 1));
    ASSIGN_OR_RETURN(sampling, ResolveSampling(request.sampling, *model));
    if (request.ignore_end_tokens) {
      for (const TokenId token : model->defaults.end_tokens) {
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
    ASSIGN_OR_RETURN(prompt, chat ? EncodeChat(*model, transcript.messages, transcript.options)
                                  : absl::StatusOr<std::vector<TokenId>>(transcript.tokens));
    return absl::OkStatus();
  }

  // Once the route holds the prompt.
  absl::StatusOr<GenerateResult> Run(const Cancellation& cancellation,
                                     const Cancellation& interruption) {
    GenerateResult result{.prompt_tokens = static_cast<int>(prompt.size()),
                          .load_time = Clock::now() - start,
                          .model = model->name(),
                          .seed = sampling.seed};
    ReplyRequest job{prompt, max_tokens(), model->tokenizer->size(), sampling};
    job.prompt_lookup = !request.no_speculation;
    // A long prompt may have moved the reply since.
    if (draft != nullptr && &draft->engine() == &route->engine()) job.draft = draft->context();
    ReplyParser parser(*model->tokenizer, prompt, {chat, model->defaults.end_tokens, request.stop});
    ASSIGN_OR_RETURN(Reply streamed,
                     StreamReply(*route, job, parser, sink, cancellation, interruption));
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
    return result;
  }

  // Adds the reply to a transcript that has the turn's input.
  void Record(GenerateResult& result, Transcript& transcript) {
    transcript.token_count = result.prompt_tokens + result.generated_tokens;
    if (chat) {
      result.message_id = AddMessage(transcript, AsMessage(reply));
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
  RETURN_IF_ERROR(CheckBounds(request));
  Work work{std::move(request), sink, caller};
  return work.request.session.empty() ? OneShot(work, cancellation) : InSession(work, cancellation);
}

absl::StatusOr<Scores> Generator::Score(const Caller& caller, const ScoreRequest& request,
                                        const Cancellation& cancellation) {
  RETURN_IF_ERROR(CheckCacheScope(request.cache_scope));
  ASSIGN_OR_RETURN(const auto model,
                   parts_.catalog.Open(caller, request.model, nullptr, cancellation));
  Route::Options options = parts_.ForCall(caller, request.priority, request.cache_scope);
  options.no_fallback = request.no_fallback;
  Route route(parts_.loader, model, std::move(options), cancellation);
  return ScoreOn(route, request.context, request.continuation, cancellation);
}

absl::StatusOr<GenerateResult> Generator::OneShot(Work& work, const Cancellation& cancellation) {
  const GenerateRequest& request = work.request;
  ASSIGN_OR_RETURN(work.model, parts_.catalog.Open(work.caller, request.model, work.sink.progress,
                                                   cancellation));
  ASSIGN_OR_RETURN(work.prompt, EncodeInput(*work.model, request.input, /*start=*/true));
  work.chat = std::holds_alternative<ChatInput>(request.input);
  RETURN_IF_ERROR(work.Check());
  RETURN_IF_ERROR(work.Load(
      parts_, parts_.ForCall(work.caller, request.priority, request.cache_scope), cancellation));
  RETURN_IF_ERROR(work.route->Fit(work.prompt.size(), 1, work.sink.progress));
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
    if (earlier != nullptr) return Replay(session, *earlier, work.sink);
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
  if (auto ahead = TokensAhead(*work.model, session.kind, *session.transcript); ahead.ok()) {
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
  work.chat = session.kind == SessionKind::kChat;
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
  RETURN_IF_ERROR(route.Fit(work.prompt.size(), 1, progress));
  parts_.snapshots.Restore(session, route, work.prompt, stop);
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
